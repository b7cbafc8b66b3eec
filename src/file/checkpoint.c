/* What a restart may change for an open file. */
#include "file/checkpoint.h"

#include "base/diagnostic.h"
#include "file/cache.h"

void files_resume(void)
{
    for (size_t slot = FIRST_FREE_SLOT; slot < object_table.size; slot++) {
        struct file *file = (struct file *)object_table.slots[slot];
        if (file->object.kind != OBJECT_FILE || file->descriptor < 0)
            continue;
        bool spans_hosts = group_member_elsewhere(file->comm->group) >= 0;
        file->has_spread |= spans_hosts;
        /* The ranks would have to agree to lock, and some may be in the middle of a write. */
        if (cache_follow_move(file) && file->caching == CACHING_FLUSHED && !(file->mode & MPI_MODE_RDONLY) &&
            !file->always_locks && spans_hosts)
            die("%s is open for writing, and now lies on a file system whose clients' caches cannot be bypassed; "
                "restart on one host, or with the file on its former kind of file system",
                file->path);
    }
}
