/* A stopped thread may hold any lock, so this uses neither malloc nor stdio, nor the wrappers that others intercept. */
#include "runtime/replaced_files.h"

#include "base/text.h"
#include "job/checkpoint.h"
#include "job/shared_mappings.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef SYS_mmap2
#define MAP_CALL SYS_mmap2
#else
#define MAP_CALL SYS_mmap
#endif

static void (*obey_next)(const char *order);

/* The code that does this may be in the mapping; it has the same bytes afterwards. After a failure CRIU names the file.
 */
static void detach(uintptr_t start, size_t bytes, const char *access)
{
    long copy = syscall(MAP_CALL, 0L, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    if (copy == -1)
        return;
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC); /* it reads what is protected, up to the file's end */
    size_t done = 0;
    for (ssize_t count;
         done < bytes && (count = pread(memory, (char *)copy + done, bytes - done, (off_t)start + (off_t)done)) > 0;)
        done += (size_t)count;
    close(memory);
    if (access[2] == 'x')
        __builtin___clear_cache((char *)copy, (char *)copy + done);
    int protection = (access[0] == 'r') * PROT_READ | (access[1] == 'w') * PROT_WRITE | (access[2] == 'x') * PROT_EXEC;
    if (memory < 0 || (!done && protection) || syscall(SYS_mprotect, copy, bytes, protection) != 0 ||
        syscall(SYS_mremap, copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == -1)
        syscall(SYS_munmap, copy, bytes);
}

/* A line of /proc/self/maps. Returns whether it is of such a mapping. */
static bool take_line(char *line, bool detaches)
{
    static const char mark[] = " (deleted)";
    const char *path = strchr(line, '/');
    char *rest;
    uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
    if (!path || strlen(path) < sizeof mark || strcmp(path + strlen(path) - strlen(mark), mark) != 0 ||
        rest[4] != 'p' || text_after(path, "/memfd:") || text_after(path, "/dev/") ||
        text_after(path, "/anon_hugepage"))
        return false;
    if (detaches)
        detach(start, end - start, rest + 1);
    return true;
}

static bool visit_mappings(bool detaches)
{
    char text[2 * PATH_MAX];
    bool has_found = false;
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    for (ssize_t count; (count = read(maps, text + length, sizeof text - length)) > 0;) {
        char *line = text;
        for (char *end; (end = memchr(line, '\n', (size_t)(text + length + count - line))); line = end + 1) {
            *end = '\0';
            has_found |= take_line(line, detaches);
        }
        length = (size_t)(text + length + count - line);
        memmove(text, line, length);
    }
    close(maps);
    return has_found;
}

static void obey_agent(const char *order)
{
    if (*order == ORDER_DROP)
        visit_mappings(true);
    obey_next(order);
}

bool replaced_files_park(void (*obey)(const char *order))
{
    char ids[64] = "", name[16] = "";
    int map = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
    bool is_confined = read(map, ids, sizeof ids - 1) > 0 && !strstr(ids, " 4294967295");
    close(map);
    if (!is_confined || !visit_mappings(false))
        return checkpoint_park(obey);
    obey_next = obey;
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, PARKED_THREAD);
    bool is_restart = checkpoint_park(obey_agent);
    prctl(PR_SET_NAME, name);
    return is_restart;
}
