/* MPI_Comm_join. Each side writes a hello with its card, but for the key, and reads one. Then each writes its key,
 * masked for the other, and reads one. So no data is left in the program's socket, and whoever watches that learns no
 * key. */
#include "comm/create.h"
#include "comm/group_wire.h"
#include "dynamic/blocking.h"
#include "dynamic/port.h"
#include "net/wire_version.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "transport/core/external_keys.h"
#include "transport/transport.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

struct join_hello {
    char protocol[16];
    uint64_t context;
    struct card card;
};

/* Returns 0 or an errno. The socket may be nonblocking. */
static int transfer(int socket, short direction, char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t moved =
            direction == POLLIN ? recv(socket, bytes, length, 0) : send(socket, bytes, length, MSG_NOSIGNAL);
        if (moved > 0) {
            bytes += moved;
            length -= (size_t)moved;
        } else if (moved == 0) {
            return ECONNRESET;
        } else if (errno == EAGAIN || errno == EINTR) {
            poll(&(struct pollfd){socket, direction, 0}, 1, -1);
        } else {
            return errno;
        }
    }
    return 0;
}

struct swap {
    int socket;
    void *own, *other;
    size_t bytes;
    int cause;
};

static void transfer_both(void *subject)
{
    struct swap *swap = subject;
    swap->cause = transfer(swap->socket, POLLOUT, swap->own, swap->bytes);
    if (!swap->cause)
        swap->cause = transfer(swap->socket, POLLIN, swap->other, swap->bytes);
}

static int swap_bytes(int socket, void *own, void *other, size_t bytes)
{
    struct swap swap = {socket, own, other, bytes, 0};
    blocking_run(transfer_both, &swap);
    int cause = swap.cause;
    if (cause)
        return fail(cause == ECONNRESET || cause == EPIPE ? MPI_ERR_OTHER : MPI_ERR_ARG,
                    "fd is %d, which is no connected socket: %s", socket, strerror(cause));
    return MPI_SUCCESS;
}

static int swap_hellos(int socket, struct join_hello *own, struct join_hello *other)
{
    uint8_t key[KEY_BYTES];
    memcpy(key, own->card.key, sizeof key);
    memset(own->card.key, 0, sizeof key);
    int error = swap_bytes(socket, own, other, sizeof *own);
    if (error)
        return error;
    if (memcmp(own->protocol, other->protocol, sizeof own->protocol) != 0 ||
        identity_equals(own->card.identity, other->card.identity) || !external_key_mask(&own->card, &other->card, key))
        return fail(MPI_ERR_OTHER, "what came from the socket is not from MPI_Comm_join in another Tutti process");
    error = swap_bytes(socket, key, other->card.key, sizeof key);
    external_key_mask(&other->card, &other->card, other->card.key);
    return error;
}

int comm_join(int socket, struct comm **created)
{
    int error = ports_check_started();
    if (error)
        return error;
    struct join_hello own = {WIRE_PROTOCOL, context_draw(), external_card(transports_own_card())}, other = {0};
    struct group *remote;
    error = swap_hellos(socket, &own, &other);
    if (!error)
        error = group_read_cards(&other.card, sizeof other.card, &remote);
    if (error)
        return error;
    return comm_create(own.context ^ other.context, group_of_range(job.rank, 1, 1), remote,
                       comm_self ? comm_self->object.errhandler : errhandler_initial(), created);
}
