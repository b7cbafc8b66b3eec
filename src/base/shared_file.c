/* A shared file is a memfd, or an unlinked file where an old kernel or a sandbox refuses that. */
#include "base/shared_file.h"

#include "base/memory.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Otherwise they would take a lock that only one process knows. */
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "shared memory needs 64-bit atomic instructions; on ARM, use ARMv7");

/* O_TMPFILE would lose the label. */
static int create_in(const char *folder, const char *label)
{
    char *path = format_text("%s/%s.XXXXXX", folder, label);
    int file = mkostemp(path, O_CLOEXEC), error = errno;
    if (file >= 0)
        unlink(path);
    free(path);
    errno = error;
    return file;
}

int shared_file_create(const char *label)
{
    const char *folders[] = {"/dev/shm", secure_getenv("TMPDIR"), "/tmp"};
    int file = memfd_create(label, MFD_CLOEXEC);
    for (size_t i = 0; file < 0 && i < COUNT_OF(folders); i++)
        if (folders[i] && *folders[i])
            file = create_in(folders[i], label);
    return file;
}

uint64_t shared_file_size_limit(void)
{
    return process_limit(RLIMIT_FSIZE).rlim_cur;
}

int shared_file_of_size(const char *label, size_t bytes)
{
    errno = EFBIG;
    if (shared_file_size_limit() < bytes)
        return -1;
    int file = shared_file_create(label);
    if (file < 0 || ftruncate(file, (off_t)bytes) == 0)
        return file;
    close(file);
    return -1;
}

static int kept_count, added_to_limit;

int shared_file_keep(int file)
{
    if (++kept_count <= added_to_limit)
        return file;
    int limit = (int)min64((int64_t)process_limit(RLIMIT_NOFILE).rlim_cur, INT_MAX - 1);
    added_to_limit += process_allow_descriptors(limit + 1) > limit;
    if (kept_count - added_to_limit <= limit / 4)
        return file;
    shared_file_give_up(file);
    return -1;
}

void shared_file_give_up(int kept)
{
    if (kept < 0)
        return;
    kept_count--;
    close(kept);
}

const char *shared_file_find(DIR *descriptors, const char *label)
{
    char *pattern = format_text("/@(memfd:%s|*/%s.+([[:alnum:]])) (deleted)", label, label);
    const struct dirent *entry;
    while ((entry = readdir(descriptors))) {
        char target[PATH_MAX] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 &&
            fnmatch(pattern, target, FNM_EXTMATCH) == 0)
            break;
    }
    free(pattern);
    return entry ? entry->d_name : NULL;
}
