/* The descriptor travels over a Unix socket. Collectives separate the steps, so that no call on a socket has to wait.
 * Any user can fill a listener's queue, so each round has a new one. */
#include "window/arena.h"

#include "base/clock.h"
#include "base/process.h"
#include "base/random.h"
#include "base/reason.h"
#include "collective/collective.h"
#include "job/link.h"
#include "message/core/progress.h"
#include "net/local_socket.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* The kernel refuses to send a descriptor while the user's processes have more in flight than the sender's
     * ulimit -n. A round leaves most of that to the others. */
    SHARE_OF_LIMIT = 4,
    STALL_LIMIT = 12 /* rounds in a row that send nothing; the sleeps between them add up to 4 s */
};

static void fail_with_errno(struct setup_error *failure, int error)
{
    if (error == ECONNREFUSED || error == EACCES)
        setup_error_set(failure, MPI_ERR_RMA_SHARED,
                        "cannot share memory with the communicator's rank 0; they must be on one host, under one user "
                        "(see MPI_COMM_TYPE_SHARED)");
    else
        setup_error_set(failure, MPI_ERR_RMA_SHARED, "cannot pass the descriptor of the window's memory: %s",
                        reason_of(error));
}

static int open_socket(uint64_t name, bool listens, struct setup_error *failure)
{
    char text[32];
    (void)snprintf(text, sizeof text, "tutti-window-%016" PRIx64, name);
    int type = SOCK_SEQPACKET | SOCK_NONBLOCK;
    int socket = listens ? local_listen(text, type) : local_dial(text, type, 0);
    if (socket < 0 && errno != EAGAIN)
        fail_with_errno(failure, errno);
    return socket;
}

static bool has_reached(void *deadline)
{
    return progress_has_reached(*(int64_t *)deadline);
}

static void stall(int *stalls, struct setup_error *failure)
{
    if (*stalls == STALL_LIMIT)
        fail_with_errno(failure, ETOOMANYREFS);
    else
        progress_wait_for(&(struct condition){.holds = has_reached, .awaits_no_send = true},
                          &(int64_t){clock_nanoseconds() + ((int64_t)MILLISECOND << (*stalls)++)});
}

/* Returns 0, EAGAIN if nobody is left, EACCES for another user, or the error. A member that has died is noticed by the
 * next collective. */
static int serve_next(int listener, int file)
{
    int member = local_accept(listener, SOCK_NONBLOCK);
    if (member < 0)
        return errno;
    int error = link_send(member, (struct control_message){.kind = CONTROL_WELCOME}, file) ? 0 : errno;
    close(member);
    return error == EPIPE || error == ECONNRESET ? 0 : error;
}

static void hand_out(int listener, int file, int *stalls, struct setup_error *failure)
{
    struct rlimit limit = process_limit(RLIMIT_NOFILE);
    int error = 0;
    rlim_t sent = 0;
    /* All members have connected, so one backlog's worth of accepts is enough, even if others keep connecting. */
    for (int calls = 0; !error && calls <= SOMAXCONN && sent <= limit.rlim_cur / SHARE_OF_LIMIT; calls++) {
        error = serve_next(listener, file);
        sent += !error;
        if (error == EACCES)
            error = 0;
    }
    if (sent)
        *stalls = 0;
    else if (error == ETOOMANYREFS)
        stall(stalls, failure);
    if (error && error != EAGAIN && error != ETOOMANYREFS)
        fail_with_errno(failure, error);
}

int handout_round(struct comm *comm, int *file, int *stalls, struct setup_error *failure)
{
    bool leads = comm->rank == 0;
    uint64_t name = 0;
    if (leads)
        random_fill(&name, sizeof name);
    int socket = leads && *file >= 0 ? open_socket(name, true, failure) : -1;
    int error = collective_bcast_bytes(&name, sizeof name, 0, comm);
    if (!error && !leads && *file < 0)
        socket = open_socket(name, false, failure);
    if (!error)
        error = collective_barrier(comm, FORM_INTERNAL, NULL);
    if (!error && leads && socket >= 0)
        hand_out(socket, *file, stalls, failure);
    if (!error)
        error = collective_barrier(comm, FORM_INTERNAL, NULL);
    struct control_buffer packet;
    if (!error && !leads && socket >= 0 && !link_receive(socket, &packet, file) && errno != EAGAIN &&
        errno != ECONNRESET)
        fail_with_errno(failure, errno);
    if (socket >= 0)
        close(socket);
    return error;
}
