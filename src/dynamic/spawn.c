/* The root opens a port and has an mpiexec of this tree run the children, who connect to it inside MPI_Init. */
#include "dynamic/spawn.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "base/tree.h"
#include "collective/collective.h"
#include "dynamic/port.h"
#include "dynamic/spawn_keys.h"
#include "dynamic/spawn_outcome.h"
#include "job/job.h"
#include "job/link.h"
#include "job/peers.h"
#include "message/core/loss.h"
#include "net/control.h"
#include "net/events.h"
#include "object/error.h"
#include "object/error_code.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

_Static_assert(sizeof job.parent_port == PORT_NAME_BYTES, "a job's description holds any port name");

/* What the root holds until the children have connected. */
struct spawn_attempt {
    struct watch launcher; /* the socket to their mpiexec; -1 while there is none */
    char port[PORT_NAME_BYTES];
    char *slots; /* see job/spawn_request.h */
};

/* Without an mpiexec to count them, children have their slots for as long as a group here has the first of them. */
static struct spawned_job {
    int peer;
    struct identity identity;
    char *slots;
} * spawned_jobs;
static int spawned_job_count;

/* What the root tells the other parents before they accept. */
struct announcement {
    int32_t error, code_count;
    char why[1024];
};

/* The parents' communicator. This holds no reference, so that a disconnect frees it; the context tells it from a later
 * communicator with the same handle. */
static struct {
    uintptr_t handle;
    uint64_t context;
} parents;

static void hang_up(struct spawn_attempt *attempt)
{
    if (attempt->launcher.descriptor < 0)
        return;
    events_remove(&foreground, &attempt->launcher);
    shutdown(attempt->launcher.descriptor, SHUT_RDWR); /* a fork of this process may have a copy */
    close(attempt->launcher.descriptor);
    attempt->launcher.descriptor = -1;
}

static bool on_launcher_readable(struct watch *watch, uint32_t events UNUSED)
{
    struct spawn_attempt *attempt = CONTAINER_OF(watch, struct spawn_attempt, launcher);
    char why[DIAGNOSTIC_MAX] = "";
    ssize_t length = recv(watch->descriptor, why, sizeof why - 1, MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN)
        return false;
    if (length > 0 && (attempt->slots ? !strchr(attempt->slots, '\n') : *why == '\t')) {
        append_text(&attempt->slots, "%s", why);
        if (why[length - 1] == '\n')
            send(watch->descriptor, "", 1, MSG_NOSIGNAL);
        return true;
    }
    port_abandon(attempt->port, MPI_ERR_SPAWN,
                 length > 0 ? why : "the spawned processes have ended without calling MPI_Init");
    send(watch->descriptor, "", 1, MSG_NOSIGNAL);
    hang_up(attempt);
    return true;
}

/* If mpiexec is gone, on_launcher_readable finds out. */
static void send_all(int launcher, const char *bytes, size_t length)
{
    for (ssize_t sent; length > 0; bytes += sent, length -= (size_t)sent)
        if ((sent = TEMP_FAILURE_RETRY(send(launcher, bytes, length, MSG_NOSIGNAL))) < 0)
            return;
}

static int start_launcher(struct spawn_attempt *attempt, const struct spawn_request *request)
{
    int ends[2];
    while (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        if (!more_descriptors())
            return fail(MPI_ERR_SPAWN, "cannot make a socket for the children's mpiexec: %s", reason_of(errno));
    attempt->launcher.descriptor = ends[0];
    events_add(&foreground, &attempt->launcher, EPOLLIN);
    char *mpiexec = tree_path("bin/mpiexec");
    int cause = orphan_start((char *[]){mpiexec, SPAWN_OPTION, NULL}, ends[1]);
    int error = cause ? fail(MPI_ERR_SPAWN, "cannot run %s: %s", mpiexec, reason_of_start(cause)) : MPI_SUCCESS;
    free(mpiexec);
    close(ends[1]);
    struct blob blob = serialize(pass_spawn_request, request);
    char header[CONTROL_HEADER_BYTES];
    control_encode_header(&(struct control_message){CONTROL_SPAWNED, .value = WIRE_VERSION, .length = blob.length},
                          header);
    send_all(ends[0], header, sizeof header);
    send_all(ends[0], blob.bytes, blob.length);
    free(blob.bytes);
    return error;
}

static void remember_slots(char *slots, int peer)
{
    spawned_jobs = reallocate(spawned_jobs, (size_t)spawned_job_count + 1, sizeof *spawned_jobs);
    spawned_jobs[spawned_job_count++] = (struct spawned_job){peer, identity_of(peer), slots};
}

static char *list_taken_slots(void)
{
    char *list = NULL;
    for (int i = spawned_job_count - 1; i >= 0; i--) {
        struct spawned_job *spawned = &spawned_jobs[i];
        if (peer_is_referenced(spawned->peer) && identity_equals(identity_of(spawned->peer), spawned->identity)) {
            append_text(&list, "%s", spawned->slots);
        } else {
            free(spawned->slots);
            *spawned = spawned_jobs[--spawned_job_count];
        }
    }
    return list;
}

static int launch(struct spawn_attempt *attempt, struct spawn_program *programs, int count)
{
    int error = port_open(NULL, attempt->port);
    char *taken = list_taken_slots();
    struct spawn_request request = {attempt->port, .programs = allocate((size_t)count, sizeof *request.programs),
                                    .taken_slots = taken};
    int64_t children = 0;
    for (int i = 0; !error && i < count; children += programs[i++].granted)
        error = spawn_describe_program(&programs[i], &request.programs[request.program_count++]);
    request.universe_size = (int)min64(max64(job.universe_size, job.size + children), INT_MAX);
    if (!error)
        error = children ? start_launcher(attempt, &request)
                         : fail(MPI_ERR_SPAWN, "maxprocs and the key soft leave no process to start");
    for (int i = 0; i < request.program_count; i++)
        spawn_free_description(&programs[i], &request.programs[i]);
    free(request.programs);
    free(taken);
    return error;
}

static void announce(struct announcement *outcome, struct spawn_attempt *attempt, struct spawn_program *programs,
                     int count, int argument_error)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += programs[i].most;
    outcome->code_count = total > INT_MAX ? 0 : (int32_t)total;
    if (total > INT_MAX)
        argument_error = fail(MPI_ERR_ARG, "maxprocs add up to %" PRId64 ", more than an int holds", total);
    outcome->error = error_to_wire(argument_error ? argument_error : launch(attempt, programs, count));
    if (outcome->error)
        (void)snprintf(outcome->why, sizeof outcome->why, "%s", error_explanation());
}

static int share_codes(const struct spawn_program *programs, int count, int total, int root, struct comm *comm,
                       int *codes)
{
    bool *started = allocate_zeroed((size_t)total, sizeof *started), *next = started;
    for (int i = 0; i < count; next += programs[i++].most)
        memset(next, true, (size_t)programs[i].granted);
    int error = collective_bcast_bytes(started, (size_t)total, root, comm);
    for (int i = 0; codes && i < total; i++)
        codes[i] = started[i] ? MPI_SUCCESS : MPI_ERR_SPAWN;
    free(started);
    return error;
}

/* `programs` are empty except at the root. `argument_error` is the root's, and all parents return it. */
static int spawn(struct spawn_program *programs, int count, int argument_error, int root, struct comm *comm,
                 struct comm **created, int *codes)
{
    struct spawn_attempt attempt = {.launcher = {-1, on_launcher_readable}};
    struct announcement outcome = {0};
    struct comm *children = NULL;
    spawn_outcome_await();
    if (comm->rank == root)
        announce(&outcome, &attempt, programs, count, argument_error ? argument_error : loss_check(comm));
    int error = collective_bcast_bytes(&outcome, sizeof outcome, root, comm);
    if (error && comm->rank != root)
        outcome.code_count = 0;
    if (!error)
        error = outcome.error ? fail(error_from_wire(outcome.error), "%s", outcome.why)
                              : share_codes(programs, count, outcome.code_count, root, comm, codes);
    if (!error)
        error = port_accept(attempt.port, NULL, root, comm, &children);
    spawn_outcome_record(children);
    hang_up(&attempt);
    if (children && attempt.slots)
        remember_slots(attempt.slots, group_peer(children->peers, 0));
    else
        free(attempt.slots);
    if (*attempt.port)
        port_close(attempt.port);
    /* The children wait here, so whatever they do later is no failure of the spawn, and their mpiexec reports it. */
    if (!error)
        error = spawn_outcome_greet_children(children);
    if (!error) {
        *created = children;
        return MPI_SUCCESS;
    }
    if (children)
        object_release(&children->object);
    for (int i = 0; codes && i < outcome.code_count; i++)
        codes[i] = MPI_ERR_SPAWN;
    return error;
}

int spawn_one(const char *command, char **arguments, int most, const struct info *info, int root, struct comm *comm,
              struct comm **created, int *codes)
{
    struct spawn_program program = {command, arguments, info, .most = most};
    return spawn(&program, comm->rank == root, MPI_SUCCESS, root, comm, created, codes);
}

int spawn_many(int count, char **commands, char ***arguments, const int *most, const MPI_Info *infos, int root,
               struct comm *comm, struct comm **created, int *codes)
{
    if (comm->rank != root)
        return spawn(NULL, 0, MPI_SUCCESS, root, comm, created, codes);
    struct spawn_program *programs = allocate((size_t)count, sizeof *programs);
    int error = MPI_SUCCESS;
    for (int i = 0; i < count; i++) {
        const struct info *info = infos ? object_find(OBJECT_INFO, (uintptr_t)infos[i]) : NULL;
        if (!commands || !commands[i])
            error = fail(MPI_ERR_ARG, "array_of_commands has no command %d of %d", i, count);
        else if (infos && !info && infos[i] != MPI_INFO_NULL)
            error = bad_handle("array_of_info", OBJECT_INFO, (uintptr_t)infos[i]);
        programs[i] = (struct spawn_program){commands ? commands[i] : NULL, arguments ? arguments[i] : NULL, info,
                                             .most = most[i]};
    }
    error = spawn(programs, count, error, root, comm, created, codes);
    free(programs);
    return error;
}

int spawn_meet_parents(void)
{
    if (!*job.parent_port)
        return MPI_SUCCESS;
    struct comm *comm;
    int error = port_connect(job.parent_port, NULL, 0, comm_world, &comm);
    if (error)
        return spawn_outcome_greet_parents(error, NULL);
    object_set_name(&comm->object, "MPI_COMM_PARENT");
    parents.handle = object_hand_out(&comm->object);
    parents.context = comm->context;
    return spawn_outcome_greet_parents(MPI_SUCCESS, comm);
}

void spawn_get_parent(MPI_Comm *parent)
{
    const struct comm *comm = parents.handle ? object_find(OBJECT_COMM, parents.handle) : NULL;
    *parent = comm && comm->context == parents.context ? (MPI_Comm)parents.handle : MPI_COMM_NULL;
}
