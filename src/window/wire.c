/* Sending a window's active messages. */
#include "window/wire.h"

void window_send_ahead(const struct win *win, int rank, unsigned verb, const void *payload, size_t length,
                       bool is_followed)
{
    struct active_message message = {window_peer(win, rank), win->targets[rank].exposure.token,
                                     (int64_t)win->comm->rank << 16 | win->fences << 8 | verb, payload, length};
    am_send_ahead(AM_WINDOW, &message, is_followed);
}
