/* What checking mode needs from inside a window (check/windows.h). Its operations then leave their fast paths. */
#pragma once

#include "window/operation.h"

typedef int operation_performer(struct win *win, const struct operation *operation, struct request **request);

struct window_observer {
    void (*made)(struct win *win); /* before any member can send to it; it sets the window's `checked` */
    void (*destroyed)(struct win *win);
    /* For an operation that is in range and in an epoch, and has bytes. It either fails, or calls `perform`. */
    int (*operate)(struct win *win, const struct operation *operation, struct request **request,
                   operation_performer *perform);
    bool (*receive)(struct win *win, int rank, const void *payload, size_t length); /* false if it is malformed */
};

extern HIDDEN const struct window_observer *window_observer;
