/* Handing accesses to workers, in order. */
#include "file/nonblocking.h"

#include "base/memory.h"
#include "comm/context.h"
#include "comm/create.h"
#include "file/view.h"
#include "file/worker.h"
#include "message/core/progress.h"
#include "object/error.h"

enum {
    LONG_BYTES = 512 << 10,     /* writing these to the page cache takes ten times as long as waking a worker */
    LONG_SPLIT_BYTES = 2 << 20, /* its call can gather pieces, and workers take longer to agree */
    BYTES_PER_CALL = 4 << 10    /* as slow to move as one more system call */
};

struct pending_access {
    struct file_task task; /* until it is queued, its link is among the file's votes */
    struct file *file;
    struct file_access access;
    struct request *request; /* null if it only assists */
    struct request *vote;
    int any_has_data;
};

/* Each takes some KiB, which a rank that runs ahead of the others must not pile up. */
enum { MOST_UNAWAITED_VOTES = 128 };
static int64_t pending_votes;

/* The range of an access at the shared pointer is checked only when its data is moved. */
static bool has_range(const struct file *file, const struct file_access *access)
{
    return access->bytes &&
           !(access->flags & FILE_SHARED && view_check_range(&file->view, access->position, access->file_bytes));
}

bool nonblocking_is_long(const struct file *file, const struct file_access *access)
{
    if (!has_range(file, access))
        return false;
    if (file->caching != CACHING_COHERENT)
        return true;
    int64_t offset = access->position * file->view.etype_size, bytes = access->file_bytes;
    if (access->flags & FILE_ALL)
        return bytes >= LONG_SPLIT_BYTES;
    int64_t budget = (access->gathers ? LONG_BYTES / file->comm->size : LONG_BYTES) - bytes;
    for (int64_t done = 0; done < bytes && budget > 0;) {
        struct runs runs = view_runs_at(&file->view, offset + done, bytes - done);
        bool sieves = !access->writes && runs.count > 1 && runs.stride > 0;
        budget -= runs.count * (sieves ? min64(runs.stride, BYTES_PER_CALL) : BYTES_PER_CALL);
        done += runs.count * runs.length;
    }
    return budget <= 0;
}

bool nonblocking_conflicts(const struct file *file, const struct file_access *access)
{
    const struct file_backlog *backlog = &file->backlog;
    if (!backlog->count || !(backlog->writes || access->writes) || !has_range(file, access))
        return false;
    int64_t first = access->position * file->view.etype_size;
    return !file->view.ascends || (first < backlog->end && first + access->file_bytes > backlog->first);
}

static void add_to_backlog(struct file *file, const struct file_access *access)
{
    struct file_backlog *backlog = &file->backlog;
    if (!backlog->count++) {
        backlog->first = INT64_MAX;
        backlog->end = 0;
        backlog->writes = false;
    }
    if (!has_range(file, access))
        return;
    backlog->first = min64(backlog->first, access->position * file->view.etype_size);
    backlog->end = max64(backlog->end, access->position * file->view.etype_size + access->file_bytes);
    backlog->writes |= access->writes;
}

static void keep_failure(struct file *file, int error)
{
    if (!error || file->backlog.failure || file->descriptor < 0)
        return;
    file->backlog.failure = request_create(NULL, NULL);
    request_fail(file->backlog.failure, error, "an earlier nonblocking call has failed: %s", error_explanation());
    request_complete(file->backlog.failure);
}

static void on_unseen_failure(struct request *request)
{
    keep_failure(request->state, request_outcome(request, NULL));
}

static const struct request_methods methods = {.release = request_release_owner,
                                               .on_unseen_failure = on_unseen_failure};

int nonblocking_take_failure(struct file *file)
{
    struct request *failure = file->backlog.failure;
    file->backlog.failure = NULL;
    return failure ? request_finish(failure, NULL) : MPI_SUCCESS;
}

static void finish(struct pending_access *pending, int error)
{
    struct request *request = pending->request;
    if (request) {
        pending->file->backlog.count--;
        request->bytes += pending->access.moved;
        if (request->on_complete) /* the program has freed it */
            keep_failure(pending->file, error);
        else if (error)
            request_fail(request, error, "%s", error_explanation());
        request_complete(request);
    }
    object_release(&pending->access.type->object);
    free(pending);
}

static void run(struct file_task *task)
{
    struct pending_access *pending = CONTAINER_OF(task, struct pending_access, task);
    finish(pending, transfer_data(pending->file, &pending->access));
}

static void enqueue(struct pending_access *pending)
{
    struct file *file = pending->file;
    bool is_collective = pending->access.gathers || pending->access.flags & FILE_ALL;
    int error = MPI_SUCCESS;
    if (is_collective && !file->worker_comm)
        error =
            comm_create(context_derive(file->comm->context, UINT64_MAX - 1), object_retain(&file->comm->group->object),
                        NULL, file->comm->object.errhandler, &file->worker_comm);
    if (error)
        finish(pending, error);
    else
        worker_enqueue(file, &pending->task, is_collective);
}

/* Votes may end in any order, but the ranks must queue their accesses in the same one. */
static void on_vote(struct request *vote)
{
    struct file *file = vote->transfer.base;
    LIST_FOR_EACH(link, &file->backlog.voting) {
        struct pending_access *pending = CONTAINER_OF(link, struct pending_access, task.link);
        if (pending->vote->phase == REQUEST_ACTIVE)
            break;
        list_remove(link);
        pending_votes--;
        int error = request_finish(pending->vote, NULL);
        if (!pending->request)
            keep_failure(file, error);
        if (error || !pending->any_has_data)
            finish(pending, error);
        else
            enqueue(pending);
    }
}

static void start_vote(struct pending_access *pending)
{
    struct file *file = pending->file;
    pending->any_has_data = pending->access.bytes != 0;
    int error = collective_allreduce(MPI_IN_PLACE, &pending->any_has_data, 1, datatype_named(MPI_INT),
                                     op_named(MPI_LOR), file->comm, FORM_NONBLOCKING, &pending->vote);
    if (error) {
        finish(pending, error);
        return;
    }
    list_append(&file->backlog.voting, &pending->task.link);
    pending_votes++;
    pending->vote->transfer.base = file; /* a collective uses its request's `state`, but not this */
    request_on_completion(pending->vote, on_vote, pending->vote->state);
}

static struct pending_access *create(struct file *file, const struct file_access *access)
{
    struct pending_access *pending = allocate(1, sizeof *pending);
    *pending = (struct pending_access){.task.run = run, .file = file, .access = *access};
    object_retain(&access->type->object);
    return pending;
}

struct request *nonblocking_start(struct file *file, const struct file_access *access, bool votes)
{
    struct pending_access *pending = create(file, access);
    struct request *request = pending->request = request_create_for(&file->object);
    request->methods = &methods;
    if (votes) /* for the report of a deadlock */
        request->comm = object_retain(&file->comm->object);
    add_to_backlog(file, access);
    (votes ? start_vote : enqueue)(pending);
    return request;
}

void nonblocking_assist(struct file *file, bool writes, struct request **done)
{
    struct file_access nothing = {.writes = writes, .gathers = true, .type = datatype_byte};
    if (!done || pending_votes < MOST_UNAWAITED_VOTES) {
        start_vote(create(file, &nothing));
        return;
    }
    struct request *request = nonblocking_start(file, &nothing, true);
    request->bytes = (*done)->bytes;
    request_free(*done);
    *done = request;
}

static bool all_have_voted(void *unused UNUSED)
{
    return !pending_votes;
}

void nonblocking_stop(void)
{
    progress_wait(all_have_voted, NULL);
    workers_stop();
}
