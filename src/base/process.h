/* What the library asks of the process that it lives in: threads, limits and the name of its host. */
#pragma once

#include "base/compiler.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Blocks every signal in this thread, and so in those that it starts. process_restore_signals takes the result. */
sigset_t process_block_signals(void);
void process_restore_signals(const sigset_t *usual);

/* For a thread that uses the program's buffers: a fault whose signal is blocked would bypass every handler. */
void process_accept_faults(void);

/* Under the lock, one thread notes its rounding, its traps and its treatment of denormals, and another takes them on.
 */
void process_note_float_mode(void);
void process_adopt_float_mode(void);

/* Starts a thread that the program's signals never go to, or dies. The name has at most 15 letters. */
pthread_t process_start_thread(void *(*body)(void *), void *argument, const char *name);

/* The same for a thread that can be done without. Returns 0 or an errno. */
int process_try_thread(pthread_t *thread, void *(*body)(void *), void *argument, const char *name);

/* The threads that move the data of files, and the tasks that they have yet to finish. It is under the lock. */
extern HIDDEN struct process_workers {
    int threads;
    int64_t tasks;
} process_workers;

/* A number in /proc/PID/status, such as "Threads:", or -1 if it cannot be read. The pid 0 means this process. */
int process_status(pid_t pid, const char *label);

/* As getrlimit. */
struct rlimit process_limit(int resource);

/* What to leave to the program, beside the library's own: the usual soft limit. */
enum { PROGRAMS_DESCRIPTORS = 1024 };

/* Raises the soft limit to `wanted` if it is lower and the hard one allows. Returns how many of those it allows. */
int process_allow_descriptors(int wanted);

/* After a call has failed with errno: raises that limit if it was the cause, and says whether to retry. */
bool more_descriptors(void);

bool process_is_under_valgrind(void);

enum { HOST_NAME_BYTES = 256 };
void process_host_name(char host[static HOST_NAME_BYTES]);
