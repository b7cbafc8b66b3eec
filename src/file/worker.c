/* The pool of workers. A thread starts when it is first needed, and stays until MPI ends. */
#include "file/worker.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/process.h"
#include "job/job.h"
#include "message/core/progress.h"
#include "transport/transport.h"

#include <semaphore.h>

/* Further files wait their turn, unless other ranks wait for them: those may be serving their files in another order.
 */
enum { USUAL_WORKERS = 4 };

struct worker {
    struct list link; /* among the idle or the awaiting ones */
    pthread_t thread;
    sem_t wake;
    struct file *file; /* if it is woken from idleness without one, it ends */
    struct request *awaited;
};

static struct {
    struct list idle, awaiting, unserved_files;
} pool = {LIST_EMPTY(pool.idle), LIST_EMPTY(pool.awaiting), LIST_EMPTY(pool.unserved_files)};

static _Thread_local struct worker *self;

static void sleep_among(struct list *list)
{
    list_append(list->next, &self->link);
    lock_release();
    while (sem_wait(&self->wake) != 0)
        continue;
    lock_acquire();
}

static struct worker *wake(struct list *link)
{
    struct worker *worker = CONTAINER_OF(link, struct worker, link);
    list_remove(link);
    sem_post(&worker->wake);
    return worker;
}

static void assign(struct worker *worker, struct file *file)
{
    list_leave(&file->queue.unserved);
    file->queue.is_served = true;
    worker->file = file;
}

static void serve(struct file_queue *queue)
{
    while (!list_is_empty(&queue->tasks)) {
        struct file_task *task = CONTAINER_OF(queue->tasks.next, struct file_task, link);
        list_remove(&task->link);
        task->run(task);
        queue->finished++;
        process_workers.tasks--;
    }
    queue->is_served = false;
}

static void *work(void *worker)
{
    self = worker;
    process_accept_faults();
    lock_acquire();
    while (self->file) {
        serve(&self->file->queue);
        self->file = NULL;
        if (list_is_empty(&pool.unserved_files))
            sleep_among(&pool.idle);
        else
            assign(self, CONTAINER_OF(pool.unserved_files.next, struct file, queue.unserved));
    }
    lock_release();
    return NULL;
}

static pthread_rwlock_t fork_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void worker_hold_up_forks(bool holds)
{
    if (self)
        (holds ? pthread_rwlock_rdlock : pthread_rwlock_unlock)(&fork_lock);
}

static void before_fork(void)
{
    pthread_rwlock_wrlock(&fork_lock);
}

static void in_parent(void)
{
    pthread_rwlock_unlock(&fork_lock);
}

static void in_child(void)
{
    pthread_rwlock_init(&fork_lock, NULL);
}

static struct worker *start_worker(void)
{
    static bool watches_forks;
    watches_forks = watches_forks || pthread_atfork(before_fork, in_parent, in_child) == 0;
    struct worker *worker = allocate_zeroed(1, sizeof *worker);
    sem_init(&worker->wake, 0, 0);
    lock_expect_threads();
    worker->thread = process_start_thread(work, worker, "tutti-file");
    process_workers.threads++;
    return worker;
}

void worker_enqueue(struct file *file, struct file_task *task, bool is_collective)
{
    list_append(&file->queue.tasks, &task->link);
    file->queue.queued++;
    process_workers.tasks++;
    if (file->queue.is_served)
        return;
    if (!list_is_empty(&pool.idle))
        assign(wake(pool.idle.next), file);
    else if (is_collective || process_workers.threads < USUAL_WORKERS)
        assign(start_worker(), file);
    else if (list_is_empty(&file->queue.unserved))
        list_append(&pool.unserved_files, &file->queue.unserved);
}

void worker_await_queue(const struct file *file)
{
    if (file->queue.finished < file->queue.queued)
        progress_wait(count_is_reached, &(struct count_goal){&file->queue.finished, file->queue.queued});
}

static bool has_no_votes(void *file)
{
    return list_is_empty(&((const struct file *)file)->backlog.voting);
}

void worker_await_votes(const struct file *file)
{
    progress_wait(has_no_votes, (void *)file);
}

void worker_await_all(const struct file *file)
{
    worker_await_votes(file);
    worker_await_queue(file);
}

static bool all_are_idle(void *unused UNUSED)
{
    return !process_workers.tasks;
}

void workers_stop(void)
{
    progress_wait(all_are_idle, NULL);
    while (!list_is_empty(&pool.idle)) {
        struct worker *worker = wake(pool.idle.next);
        process_workers.threads--;
        lock_release();
        pthread_join(worker->thread, NULL);
        lock_acquire();
        sem_destroy(&worker->wake);
        free(worker);
    }
}

struct comm *worker_comm(const struct file *file)
{
    return self ? file->worker_comm : file->comm;
}

enum form worker_form(enum form blocking)
{
    return self ? FORM_NONBLOCKING : blocking;
}

static void wake_awaiting(struct request *request)
{
    LIST_FOR_EACH(link, &pool.awaiting)
        if (CONTAINER_OF(link, struct worker, link)->awaited == request)
            wake(link);
}

/* While the program only waits, handing it each step of a short exchange would take longer than the steps. */
static void poll_briefly(const struct request *request)
{
    enum { POLL_TIME = 100 * MICROSECOND }; /* enough for another rank's worker to wake */
    if (job.oversubscribed || !progress_workload().has_poller)
        return;
    for (int64_t end = clock_nanoseconds() + POLL_TIME; request->phase == REQUEST_ACTIVE && clock_nanoseconds() < end;)
        if (!transports_poll() && !progress_in_service())
            transports_poll_sockets();
}

int worker_finish(int error, struct request **request)
{
    if (error || !*request)
        return error;
    if (self)
        poll_briefly(*request);
    if (self && (*request)->phase == REQUEST_ACTIVE) {
        self->awaited = *request;
        self->awaited->on_complete = wake_awaiting;
        transports_demand_service(1);
        if (!progress_workload().has_poller) /* A nap before each step would make a transfer five times as long. */
            service_take_turn_now();
        sleep_among(&pool.awaiting);
        transports_demand_service(-1);
    }
    return request_finish(*request, NULL);
}
