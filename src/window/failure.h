/* A window breaks for good when a member is lost. From then on this process does nothing more with it: it serves no
 * request, releases no lock and ends no epoch. So whatever the dead, or a call that failed, has left half-written stays
 * behind a lock or an epoch that no member gets past. Every member learns of the loss, or is told by VERB_BROKEN. */
#pragma once

#include "message/core/active_message.h"
#include "window/window.h"

/* The calls that a checkpoint has to wait for: those that make a window, once all members have entered them, and
 * those that wait for a guard. */
extern HIDDEN int windows_in_flux;

void window_watch_losses(void);

/* Never waits. It closes all epochs, so that the fast paths need no test of their own. */
void window_break(struct win *win, int error_class, const char *why) COLD;

/* Fails a call on a broken window, once no transfer touches the program's buffers any more. */
int window_fail(struct win *win) COLD;

/* Passes on the error of a collective on the window's communicator. One that means a loss breaks the window. */
int window_pass_error(struct win *win, int error) COLD;

/* Waits until `done(subject)`, or fails because the window is broken. */
int window_wait(struct win *win, bool (*done)(void *subject), void *subject);

/* Backs off while another rank holds a guard. False if the window is broken: the holder may be dead. */
bool window_relax(struct win *win, unsigned spins);

/* Before a broken window is freed: waits until no living member can touch this one's memory. */
void window_abandon(struct win *win) COLD;

/* Handles VERB_BROKEN and VERB_STOPPED. `win` is the one in the subject's slot, and may be another or null. */
void window_on_notice(struct win *win, const struct active_message *message) COLD;

/* Call when the last remote copy to a target of a broken window has ended. */
void window_confirm_stop(struct target *target) COLD;
