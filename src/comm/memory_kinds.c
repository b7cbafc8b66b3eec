/* Memory allocation kinds, as MPI and its side document name them: KIND or KIND:RESTRICTOR, with commas between. */
#include "comm/memory_kinds.h"

#include "base/lines.h"
#include "base/text.h"
#include "gpu/presence.h"

static bool is_supported(const char *item)
{
    char *copy = duplicate_text(item), *rest = copy;
    const char *kind = strsep(&rest, ":"), *restrictors = NULL;
    if (strcmp(kind, "mpi") == 0)
        restrictors = "alloc_mem win_allocate win_allocate_shared";
    else if (strcmp(kind, "cuda") == 0 && gpu_supports_cuda())
        restrictors = "host device managed";
    bool supported = restrictors || strcmp(item, "system") == 0;
    while (supported && rest)
        supported = text_is_among(strsep(&rest, ":"), restrictors);
    free(copy);
    return supported;
}

/* A program looks for the very words of its request, so those that are supported follow the whole kinds. */
void memory_kinds_describe(struct info *info, const struct session *session)
{
    const char *request = session ? session->memory_kinds : NULL;
    request = request ? request : info_value(&info_environment, MEMORY_KINDS_KEY);
    char *kinds = duplicate_text(gpu_supports_cuda() ? "mpi,system,cuda" : "mpi,system");
    char *copy = duplicate_text(request ? request : ""), *rest = copy;
    for (const char *item; (item = lines_next_word(&rest, ", "));)
        if (strchr(item, ':') && is_supported(item) && strlen(kinds) + 1 + strlen(item) < MPI_MAX_INFO_VAL)
            append_text(&kinds, ",%s", item);
    info_set(info, MEMORY_KINDS_KEY, kinds);
    free(copy);
    free(kinds);
}

const char *memory_kinds_assertion(const struct info *info)
{
    const char *assertion = info_value(info, MEMORY_ASSERTION_KEY);
    char *copy = assertion ? duplicate_text(assertion) : NULL, *rest = copy;
    for (const char *item; assertion && (item = lines_next_word(&rest, ", "));)
        if (!is_supported(item))
            assertion = NULL;
    free(copy);
    return assertion;
}

void memory_kinds_keep_assertion(struct info *hints, const struct info *info)
{
    const char *assertion = memory_kinds_assertion(info);
    if (assertion)
        info_set(hints, MEMORY_ASSERTION_KEY, assertion);
}

void memory_kinds_dup_hints(const struct info *hints, const struct comm *comm, struct info **created)
{
    info_dup(hints, created);
    memory_kinds_describe(*created, comm->session);
}
