/* The life of an open file. */
#include "base/lock.h"
#include "base/memory.h"
#include "base/text.h"
#include "collective/collective.h"
#include "comm/create.h"
#include "comm/revoke.h"
#include "file/cache.h"
#include "file/control.h"
#include "file/locking.h"
#include "file/nonblocking.h"
#include "file/shared_pointer.h"
#include "file/view.h"
#include "file/worker.h"
#include "message/core/loss.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "window/window.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct object *file_owner(struct file *file)
{
    static struct object null_file = {.kind = OBJECT_FILE, .predefined = true, .references = 1};
    if (file)
        return &file->object;
    if (!null_file.errhandler) {
        null_file.handle = (uintptr_t)MPI_FILE_NULL;
        errhandler_set(&null_file, object_find(OBJECT_ERRHANDLER, (uintptr_t)MPI_ERRORS_RETURN));
    }
    return &null_file;
}

/* Other libraries choose a driver by such a prefix. Any other colon is part of the path. */
static const char *without_prefix(const char *name)
{
    char prefix[16] = "";
    size_t length = strcspn(name, ":");
    if (!name[length] || !length || length >= sizeof prefix)
        return name;
    memcpy(prefix, name, length);
    return text_is_among(prefix, "ufs nfs lustre gpfs xfs panfs pvfs2 beegfs") ? name + length + 1 : name;
}

static mode_t permissions(const struct info *info)
{
    const char *text = info_value(info, "file_perm");
    char *end = NULL;
    unsigned long value = text ? strtoul(text, &end, 8) : 0;
    return text && end != text && value <= 0777 ? (mode_t)value : 0666;
}

static int open_descriptor(struct file *file, bool creates, const struct info *info)
{
    int mode = file->mode, flags = mode & MPI_MODE_RDONLY ? O_RDONLY : mode & MPI_MODE_WRONLY ? O_WRONLY : O_RDWR;
    if (creates)
        flags |= O_CREAT | (mode & MPI_MODE_EXCL ? O_EXCL : 0);
    mode_t allowed = permissions(info);
    struct stat facts;
    lock_release();
    int reason = cache_open(file, flags | O_CLOEXEC, allowed, &facts);
    lock_acquire();
    if (reason || S_ISDIR(facts.st_mode))
        return file_fail("open", file->path, reason ? reason : EISDIR);
    file->block_size = max64(facts.st_blksize, 1);
    file->position = mode & MPI_MODE_APPEND ? facts.st_size : 0;
    return MPI_SUCCESS;
}

/* Ranks may see the file through different file systems, as when one runs on the server. */
static int agree_on_locking(struct file *file)
{
    if (file->mode & MPI_MODE_RDONLY)
        return MPI_SUCCESS;
    int any = file->caching == CACHING_FLUSHED;
    int error = collective_allreduce(MPI_IN_PLACE, &any, 1, datatype_named(MPI_INT), op_named(MPI_LOR), file->comm,
                                     FORM_BLOCKING, NULL);
    file->always_locks = any;
    return error || !any ? error : locking_prepare(file);
}

/* On the parent, so that a revoke of that ends the wait for ranks that will not come. A later one has no effect. */
static int meet(struct file *file, struct comm *parent)
{
    struct comm *own = file->comm;
    file->comm = parent;
    int error = file_agree_on_mode(file);
    file->comm = own;
    if (error == MPIX_ERR_REVOKED) /* others may have got past this */
        comm_revoke(own);
    return error;
}

static int open_everywhere(struct file *file, struct comm *parent, const struct info *info)
{
    int error = meet(file, parent);
    if (error)
        return error;
    if (file->mode & MPI_MODE_CREATE)
        error = file_agree(file, file->comm->rank == 0 ? open_descriptor(file, true, info) : MPI_SUCCESS);
    if (error || (error = shared_pointer_create(file)))
        return error;
    if (file->descriptor < 0)
        error = open_descriptor(file, false, info);
    error = file_agree(file, error ? error : shared_pointer_set(file, file->position));
    if (!error)
        error = agree_on_locking(file);
    return error ? error : file_set_hints(file, info);
}

static void destroy(struct object *object)
{
    struct file *file = (struct file *)object;
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->window)
        object_release(&file->window->object);
    if (file->lock_window)
        object_release(&file->lock_window->object);
    if (file->backlog.failure)
        request_free(file->backlog.failure);
    pthread_mutex_destroy(&file->locker);
    view_release(&file->view);
    object_release(&file->hints->object);
    object_release(&file->comm->object);
    if (file->worker_comm)
        object_release(&file->worker_comm->object);
    free(file->path);
}

/* The program may change its directory before the file is deleted. */
static char *path_to_keep(const char *path, int mode)
{
    char *directory = mode & MPI_MODE_DELETE_ON_CLOSE && *path && *path != '/' ? getcwd(NULL, 0) : NULL;
    char *kept = directory ? format_text("%s/%s", directory, path) : duplicate_text(path);
    free(directory);
    return kept;
}

int file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **opened)
{
    struct comm *own;
    int error = loss_check(comm);
    if (error || (error = comm_create(context_next_seed(comm), object_retain(&comm->group->object), NULL,
                                      comm->object.errhandler, &own)))
        return error;
    struct file *file = object_create(OBJECT_FILE, sizeof *file, destroy);
    file->comm = own;
    file->path = path_to_keep(without_prefix(name), mode);
    file->descriptor = -1;
    file->mode = mode;
    file->view = view_of_bytes();
    list_init(&file->queue.tasks);
    list_init(&file->queue.unserved);
    list_init(&file->backlog.voting);
    pthread_mutex_init(&file->locker, NULL);
    file_start_hints(file, name, info);
    errhandler_set(&file->object, file_owner(NULL)->errhandler);
    if ((error = open_everywhere(file, comm, info)))
        object_release(&file->object);
    else
        *opened = file;
    return error;
}

static int remove_path(const char *path)
{
    lock_release();
    int reason = unlink(path) == 0 ? 0 : errno;
    if (reason) {
        cache_refresh_path(path);
        reason = unlink(path) == 0 ? 0 : errno;
    }
    lock_acquire();
    return reason ? file_fail("delete", path, reason) : MPI_SUCCESS;
}

int file_delete(const char *name)
{
    return remove_path(without_prefix(name));
}

/* Gives 0 or an errno. */
static int close_descriptor(struct file *file)
{
    int descriptor = file->descriptor;
    file->descriptor = -1;
    lock_release();
    int reason = close(descriptor) == 0 ? 0 : errno;
    lock_acquire();
    return reason;
}

static int close_together(struct file *file)
{
    if (file->descriptor < 0)
        return MPI_SUCCESS;
    worker_await_all(file);
    int error = file_agree_to_close(file, file_check_no_split(file));
    if (error || (error = shared_pointer_close(file)) || (error = locking_close(file)))
        return error;
    int reason = close_descriptor(file);
    error = file_agree(file, reason ? file_fail("close", file->path, reason) : nonblocking_take_failure(file));
    if (error || !(file->mode & MPI_MODE_DELETE_ON_CLOSE))
        return error;
    return file_agree(file, file->comm->rank == 0 ? remove_path(file->path) : MPI_SUCCESS);
}

/* After a loss. The first rank that is not known to be lost deletes the file. */
static COLD int close_alone(struct file *file, int error)
{
    char *why = duplicate_text(error_explanation());
    if (file->split)
        request_finish(file->split_request, NULL);
    file->split = 0;
    int reason = file->descriptor >= 0 ? close_descriptor(file) : 0, first = 0;
    while (first < file->comm->rank && loss_has_failed(group_peer(file->comm->group, first)))
        first++;
    if (file->mode & MPI_MODE_DELETE_ON_CLOSE && first == file->comm->rank)
        remove_path(file->path);
    error = reason ? file_fail("close", file->path, reason) : fail(error, "%s", why);
    free(why);
    return error;
}

/* After any failure but a loss the handle remains, and closing it again frees it. */
int file_close(MPI_File *handle)
{
    struct file *file = object_find(OBJECT_FILE, (uintptr_t)*handle);
    if (!file)
        return bad_handle("fh", OBJECT_FILE, (uintptr_t)*handle);
    int error = close_together(file);
    bool is_lost = loss_is_class(error);
    if (is_lost)
        error = close_alone(file, error);
    if (error)
        error_blame(&file->object);
    if (!error || is_lost) {
        object_take_back(&file->object);
        *handle = MPI_FILE_NULL;
    }
    return error;
}
