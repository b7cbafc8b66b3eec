/* The event loop of this process, which is the root, a relay or an agent. */
#pragma once

#include "base/compiler.h"

#include <event2/event.h>
#include <signal.h>

extern struct event_base *loop;

/* `features` are libevent's EV_FEATURE_ bits. */
void loop_open(int features);

/* A persistent event that is already added. */
struct event *loop_watch(int descriptor, short what, event_callback_fn callback, void *argument);

void loop_set_timer(struct event *timer, int milliseconds);

/* A timer that cannot be called off. */
void loop_call_after(int milliseconds, event_callback_fn callback, void *argument);

/* Calls `due` once this process has run for `seconds`, not counting the time that it was stopped; with 0, never.
 * event_del calls it off. */
struct event *loop_count_down(int seconds, void (*due)(void *argument), void *argument);

/* The set of the signals named. */
#define SIGNAL_SET(...) signal_set_of((const int[]){__VA_ARGS__, 0})
sigset_t signal_set_of(const int *signals);

/* Blocks `signals`, those that must only fail a call, and SIGCHLD. */
void loop_block_signals(const sigset_t *signals);

/* `handle` is called for each of `signals`, which the caller has blocked. No handler runs, so vfork is safe. */
void loop_watch_signals(const sigset_t *signals, void (*handle)(int signal));

/* The same for a signal that this process's children are to ignore. `handle` must be the same as there. */
void loop_watch_and_ignore(int number, void (*handle)(int signal));

/* Stops this process, unless a SIGCONT is still to be handled: the stop would discard it. */
void loop_stop_process(void);

/* If this process is stopped when its parent ends, it goes on, to find its channel closed and end what it has started.
 */
void loop_resume_when_orphaned(void);

/* Opens those that are closed. Otherwise a pipe would get the number of one, and be taken for it. */
void loop_fill_standard_streams(void);

/* Closes all descriptors but the standard streams. */
void loop_close_inherited(void);
