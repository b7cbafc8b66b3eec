/* The info keys of a spawn. */
#include "dynamic/spawn_keys.h"

#include "base/lines.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/words.h"
#include "comm/memory_kinds.h"
#include "job/launch_keys.h"
#include "object/error.h"

#include <string.h>
#include <sys/utsname.h>

/* Bounds the time that a key file can take, since looking up an info key is linear. */
enum { FILE_KEYS_MAX = 1000 };

static int choose_count(struct spawn_program *program, const char *soft)
{
    program->granted = program->most;
    if (!soft)
        return MPI_SUCCESS;
    int64_t best;
    char *problem = launch_keys_choose_count(soft, program->most, &best);
    int error = problem ? fail(MPI_ERR_INFO_VALUE, "%s", problem) : MPI_SUCCESS;
    free(problem);
    if (error)
        return error;
    if (best < 0)
        return fail(MPI_ERR_SPAWN, "soft is \"%s\", which allows no count from 0 to maxprocs, %d", soft, program->most);
    program->granted = (int)best;
    return MPI_SUCCESS;
}

struct key_file {
    struct info *keys;
    int count;
    bool was_read;
};

static char *take_line(char *line, void *context)
{
    struct key_file *file = context;
    file->was_read = true;
    char *key, *value, *problem = lines_split_pair(line, &key, &value);
    if (problem || !key)
        return problem;
    if (++file->count > FILE_KEYS_MAX)
        return format_text("the file may have at most %d keys", FILE_KEYS_MAX);
    if (info_value(file->keys, key) || info_set(file->keys, key, value) == MPI_SUCCESS)
        return NULL;
    return duplicate_text(error_explanation());
}

static int add_keys_of_file(struct info *keys, const char *path)
{
    struct key_file file = {.keys = keys};
    char *problem = lines_read(path, take_line, &file);
    int error = problem ? fail(file.was_read ? MPI_ERR_INFO_VALUE : MPI_ERR_SPAWN, "the info key file: %s", problem)
                        : MPI_SUCCESS;
    free(problem);
    return error;
}

static int check_architecture(const char *arch)
{
    struct utsname system;
    if (arch && uname(&system) == 0 && !info_text_is(arch, system.machine))
        return fail(MPI_ERR_SPAWN, "arch is \"%s\", but this host's is %s; name hosts of that kind with the key host",
                    arch, system.machine);
    return MPI_SUCCESS;
}

static int list_assignments(struct words *assignments, const struct info *keys)
{
    const char *path = info_value(keys, "path"), *own_path = getenv("PATH");
    const char *handler = info_value(keys, "mpi_initial_errhandler"), *lines = info_value(keys, "env");
    if (path)
        words_add(assignments, format_text("PATH=%s:%s", path, own_path ? own_path : "/bin:/usr/bin"));
    if (handler)
        words_add(assignments, format_text("TUTTI_INITIAL_ERRHANDLER=%s", handler));
    const char *kinds = info_value(keys, MEMORY_KINDS_KEY);
    if (kinds)
        words_add(assignments, format_text(LAUNCH_KEY_PREFIX MEMORY_KINDS_KEY "=%s", kinds));
    for (int length; lines && *(lines += strspn(lines, "\r\n")); lines += length) {
        length = (int)strcspn(lines, "\r\n");
        if (*lines == '=' || !memchr(lines, '=', (size_t)length))
            return fail(MPI_ERR_INFO_VALUE, "env has the line \"%.*s\", which is not NAME=VALUE", length, lines);
        words_add(assignments, format_text("%.*s", length, lines));
    }
    return MPI_SUCCESS;
}

static char **list_placement(const struct info *keys)
{
    /* Open MPI's keys, and the names that its version 5 has for them. */
    static const char *const names[][2] = {{"add-hostfile", "PMIX_ADD_HOSTFILE"},
                                           {"add-host", "PMIX_ADD_HOST"},
                                           {"mapper", "PMIX_MAPPER"},
                                           {"map_by", "PMIX_MAPBY"},
                                           {"ppr", "PMIX_PPR"},
                                           {"npernode"},
                                           {"pernode"},
                                           {"rank_by", "PMIX_RANKBY"},
                                           {"bind_to", "PMIX_BINDTO"},
                                           {"ompi_prefix", "PMIX_PREFIX"}};
    struct words placement = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = info_value(keys, names[i][0]);
        value = value || !names[i][1] ? value : info_value(keys, names[i][1]);
        if (value) {
            words_add(&placement, names[i][0]);
            words_add(&placement, value);
        }
    }
    return placement.items;
}

int spawn_describe_program(struct spawn_program *program, struct child_program *child)
{
    const char *path = info_value(program->info, "file");
    if (path)
        info_dup(program->info, &program->merged);
    const struct info *keys = path ? program->merged : program->info;
    int error = path ? add_keys_of_file(program->merged, path) : MPI_SUCCESS;
    if (!error)
        error = choose_count(program, info_value(keys, "soft"));
    struct words command = {0}, assignments = {0};
    words_add(&command, program->command);
    for (char **argument = program->arguments; argument && *argument; argument++)
        words_add(&command, *argument);
    *child = (struct child_program){program->granted,
                                    command.items,
                                    .directory = info_value(keys, "wdir"),
                                    .host_list = info_value(keys, "host"),
                                    .host_file = info_value(keys, "hostfile"),
                                    .placement = list_placement(keys)};
    if (!error && !child->host_list && !child->host_file)
        error = check_architecture(info_value(keys, "arch"));
    if (!error)
        error = list_assignments(&assignments, keys);
    child->assignments = assignments.items;
    return error;
}

void spawn_free_description(struct spawn_program *program, struct child_program *child)
{
    for (char **assignment = child->assignments; assignment && *assignment; assignment++)
        free(*assignment);
    free(child->assignments);
    free(child->command);
    free(child->placement);
    if (program->merged)
        object_release(&program->merged->object);
}
