/* The origin's side of a window's active messages. */
#pragma once

#include "window/operation.h"
#include "window/wire.h"

/* Sends the operation in pieces. Afterwards its origin buffer is free. If it fetches, `request`, unless null, is
 * completed when the last piece has come back. */
int remote_operate(struct win *win, const struct operation *operation, struct request *request);

/* Sends a message that the target answers with an empty reply. */
void remote_ask(struct win *win, int rank, enum verb verb);

/* Waits for the replies from one rank, or from all with ANY. With `at_target`, it first flushes unconfirmed writes. */
int remote_complete(struct win *win, int rank, bool at_target);

/* Why a member is lost, or null. */
const char *window_loss(const struct win *win);

/* Waits until `done(subject)`, or fails because a member is lost. */
int window_wait(struct win *win, bool (*done)(void *subject), void *subject);

/* False if no such reply is awaited. */
bool remote_on_reply(struct target *target, const void *payload, size_t length);

void remote_forget_replies(struct target *target);
