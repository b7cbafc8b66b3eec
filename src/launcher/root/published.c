/* The names that the job's ranks have published. None needs an owner: a rank withdraws its names when it finalizes, and
 * any other end of it ends the job. */
#include "launcher/root/published.h"

#include "base/memory.h"
#include "launcher/wire/loop.h"
#include "names/names.h"

#include <search.h>
#include <string.h>

/* Each is the service's name and then the port's, both with their final zero. */
static void *entries;

static int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

struct control_message published_answer(const struct control_message *request)
{
    struct control_message answer = {CONTROL_NAME_ANSWER, .rank = request->rank, .bytes = "", .host = request->host};
    char *entry = memcpy(allocate_zeroed(request->length + 2, 1), request->bytes, request->length);
    char **place = tfind(entry, &entries, compare), *found = place ? *place : NULL;
    answer.value = request->value == NAME_PUBLISH ? !found : found != NULL;
    if (answer.value && request->value == NAME_PUBLISH) {
        checked(tsearch(entry, &entries, compare) ? 0 : -1, "record a published name");
        return answer;
    }
    if (found && request->value == NAME_UNPUBLISH) {
        tdelete(entry, &entries, compare);
        free(found);
    } else if (found) {
        answer.bytes = found + strlen(found) + 1;
        answer.length = strlen(answer.bytes);
    }
    free(entry);
    return answer;
}
