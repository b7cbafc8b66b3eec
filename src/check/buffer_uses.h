/* The buffers of pending operations: whether they overlap, and whether the program writes to them. */
#pragma once

#include "base/call.h"
#include "check/ranges.h"
#include "job/finding.h"
#include "message/core/request.h"

/* A request, a file with its split collective, a window, or one target of a window: what the program names in a call
 * that completes operations. */
struct completer_name {
    uintptr_t handle; /* 0 for none */
    int target;       /* or NO_TARGET */
};

enum { NO_TARGET = -1, MOST_COMPLETERS = 3 };

/* One operation's use of one buffer. */
struct buffer_use {
    struct ranges ranges;
    bool writes;
    bool can_be_summed;
    bool is_fetch;                     /* the result of an accumulate; those from one target may share a buffer */
    struct finding_call made, started; /* the second only if it is persistent */
    const struct request *request;     /* may be null */
    struct completer_name completers[MOST_COMPLETERS]; /* the first is the request, the last the target */
};

/* Reports it if the buffer of a blocking call conflicts with a pending one. */
void buffer_use_check(const struct buffer_use *use);

/* The same for an operation that has started, which is then pending. This takes the ranges. */
void buffer_use_begin(const struct buffer_use *use);

/* Ends the uses that `name` completes. Unless `is_completion`, the program may have known them to be over. */
void buffer_uses_end(struct completer_name name, struct call *call, bool is_completion);

/* Around each stretch in which the library may write to buffers. Stretches may overlap. */
void buffer_uses_enter_library(void);
void buffer_uses_leave_library(void);
