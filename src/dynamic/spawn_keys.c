/* The info keys of a spawn. */
#include "dynamic/spawn_keys.h"

#include "base/lines.h"
#include "base/memory.h"
#include "base/text.h"
#include "object/error.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>

/* Bounds the time that a key file can take, since looking up an info key is linear. */
enum { FILE_KEYS_MAX = 1000 };

void spawn_put(FILE *request, enum spawn_entry kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fputc((int)kind, request);
    (void)vfprintf(request, format, arguments);
    (void)fputc('\0', request);
    va_end(arguments);
}

/* Raises `best` to the largest number up to `most` that "A", "A:B" or "A:B:STEP" holds. False for any other text. */
static bool consider_triplet(char *text, int most, int64_t *best)
{
    int64_t numbers[3] = {0, 0, 1};
    int count = 0;
    while (text)
        if (count == 3 || !text_to_integer(text_trim(strsep(&text, ":")), INT_MIN, INT_MAX, &numbers[count++]))
            return false;
    int64_t first = numbers[0], last = count > 1 ? numbers[1] : first, step = numbers[2];
    if (step == 0 || (step > 0 ? last < first : last > first))
        return false;
    last -= (last - first) % step;
    int64_t low = min64(first, last), high = min64(max64(first, last), most);
    if (low <= high)
        *best = max64(*best, high - (high - low) % step);
    return true;
}

static int choose_count(struct spawn_program *program, const char *soft)
{
    program->granted = program->most;
    if (!soft)
        return MPI_SUCCESS;
    char *copy = duplicate_text(soft);
    int64_t best = -1;
    bool valid = true;
    for (char *rest = copy; rest && valid;)
        valid = consider_triplet(strsep(&rest, ","), program->most, &best);
    free(copy);
    if (!valid)
        return fail(MPI_ERR_INFO_VALUE, "soft is \"%s\", but must be a list such as 1,4:6,8:32:8", soft);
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
    for (char *sign = line; (sign = strchr(sign, '#')); sign++)
        if (sign == line || isblank((unsigned char)sign[-1])) { /* a path may have the sign within it */
            *sign = '\0';
            break;
        }
    char *value = text_trim(line);
    if (!*value)
        return NULL;
    const char *key = text_trim(strsep(&value, "="));
    if (!value)
        return format_text("\"%.80s\" is not KEY=VALUE", key);
    if (++file->count > FILE_KEYS_MAX)
        return format_text("the file may have at most %d keys", FILE_KEYS_MAX);
    if (info_value(file->keys, key) || info_set(file->keys, key, lines_value(value)) == MPI_SUCCESS)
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

static int put_hosts(FILE *request, const struct info *keys)
{
    const char *list = info_value(keys, "host"), *file = info_value(keys, "hostfile"), *arch = info_value(keys, "arch");
    struct utsname system;
    if (arch && !list && !file && uname(&system) == 0 && !info_text_is(arch, system.machine))
        return fail(MPI_ERR_SPAWN, "arch is \"%s\", but this host's is %s; name hosts of that kind with the key host",
                    arch, system.machine);
    if (list)
        spawn_put(request, SPAWN_HOST_LIST, "%s", list);
    if (file)
        spawn_put(request, SPAWN_HOST_FILE, "%s", file);
    return MPI_SUCCESS;
}

static int put_environment(FILE *request, const struct info *keys)
{
    const char *path = info_value(keys, "path"), *own_path = getenv("PATH");
    const char *handler = info_value(keys, "mpi_initial_errhandler"), *lines = info_value(keys, "env");
    if (path)
        spawn_put(request, SPAWN_ASSIGNMENT, "PATH=%s:%s", path, own_path ? own_path : "/bin:/usr/bin");
    if (handler)
        spawn_put(request, SPAWN_ASSIGNMENT, "TUTTI_INITIAL_ERRHANDLER=%s", handler);
    for (int length; lines && *(lines += strspn(lines, "\r\n")); lines += length) {
        length = (int)strcspn(lines, "\r\n");
        if (*lines == '=' || !memchr(lines, '=', (size_t)length))
            return fail(MPI_ERR_INFO_VALUE, "env has the line \"%.*s\", which is not NAME=VALUE", length, lines);
        spawn_put(request, SPAWN_ASSIGNMENT, "%.*s", length, lines);
    }
    return MPI_SUCCESS;
}

static int put_with_keys(FILE *request, struct spawn_program *program, const struct info *keys)
{
    int error = choose_count(program, info_value(keys, "soft"));
    if (error)
        return error;
    spawn_put(request, SPAWN_PROGRAM, "%d", program->granted);
    spawn_put(request, SPAWN_WORD, "%s", program->command);
    for (char **argument = program->arguments; argument && *argument; argument++)
        spawn_put(request, SPAWN_WORD, "%s", *argument);
    const char *directory = info_value(keys, "wdir");
    if (directory)
        spawn_put(request, SPAWN_DIRECTORY, "%s", directory);
    error = put_hosts(request, keys);
    return error ? error : put_environment(request, keys);
}

int spawn_put_program(FILE *request, struct spawn_program *program)
{
    const char *path = info_value(program->info, "file");
    if (!path)
        return put_with_keys(request, program, program->info);
    struct info *keys;
    info_dup(program->info, &keys);
    int error = add_keys_of_file(keys, path);
    if (!error)
        error = put_with_keys(request, program, keys);
    object_release(&keys->object);
    return error;
}
