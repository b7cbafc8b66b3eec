/* Worker threads, which carry out the accesses that go on after their calls have returned.
 *
 * Each file has a queue, which one worker at a time runs in order. A worker holds the library's lock except in system
 * calls and while it waits. It never runs a function of the program's: it starts nonblocking operations, and soon
 * sleeps until the program or the service thread has completed them. */
#pragma once

#include "collective/collective.h"
#include "file/file.h"

struct file_task {
    struct list link;
    void (*run)(struct file_task *task);
};

/* The ranks must queue their collective tasks in the same order, and each only once all ranks are sure to. */
void worker_enqueue(struct file *file, struct file_task *task, bool is_collective);

/* Waits for the tasks that have been queued so far. */
void worker_await_queue(const struct file *file);

/* These two are for collective calls only, since they wait until all ranks have started the same accesses. */
void worker_await_votes(const struct file *file);
void worker_await_all(const struct file *file);

/* Waits for all tasks, and ends the threads. */
void workers_stop(void);

/* In a worker, makes fork() wait between a call with true and one with false. It needs no lock. */
void worker_hold_up_forks(bool holds);

/* For code that runs both in the program's calls and in workers: the communicator and the form for its collectives. */
struct comm *worker_comm(const struct file *file);
enum form worker_form(enum form blocking);

/* Passes on `error`, or else does request_finish on `*request` unless that is null. */
int worker_finish(int error, struct request **request);
