/* The connections to the port. PMI's go to its engine. PMIx's are relayed to libpmix, which can thus be started late.
 */
#include "launcher/agent/pmi_port.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/text.h"
#include "job/link.h"
#include "launcher/agent/links.h"
#include "launcher/pmi/pmi_server.h"
#include "launcher/pmi/pmix_server.h"
#include "launcher/wire/loop.h"
#include "net/socket.h"
#include "net/tcp_owner.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

struct pmi_caller {
    struct bufferevent *stream, *relay; /* the latter leads to libpmix */
    struct pmi_session session;
    int local_rank; /* -1 while it stands for none, as the child of a rank's MPI program does */
};

static struct channel *root;
static const struct launch *launch;
static const struct local_ranks *locals;
static char *name, *address;
static struct pmi_caller **holders;
static struct pmi_job *latest; /* that of the furthest round */
static int latest_round;

static void release(struct pmi_caller *caller, bool has_finalized)
{
    if (caller->local_rank < 0)
        return;
    holders[caller->local_rank] = NULL;
    links_release(caller->local_rank, has_finalized);
    caller->local_rank = -1;
}

/* Returns the round, or 0. */
static int claim(struct pmi_caller *caller, int local_rank, const char *protocol)
{
    pmi_port_drain(local_rank);
    int round = links_claim(local_rank, protocol);
    if (round)
        holders[caller->local_rank = local_rank] = caller;
    return round;
}

static void abort_job(int rank, int status, const char *why)
{
    channel_send(root, (struct control_message){CONTROL_ABORT, rank, status, why, .length = strlen(why)});
}

static void fence_hosts(struct blob data)
{
    channel_send(root, (struct control_message){CONTROL_FENCE, .rank = *locals->ranks, .bytes = data.bytes,
                                                .length = data.length});
}

void pmi_port_fenced(const struct control_message *message)
{
    if (!pmix_server_fenced(message->bytes, message->length) && latest)
        pmi_job_fenced(latest, message->bytes, message->length);
}

static void fence_job(struct pmi_job *served, struct blob puts)
{
    if (served->size == 1)
        pmi_job_fenced(served, NULL, 0);
    else
        fence_hosts(puts);
}

static void let_go(struct pmi_job *served)
{
    if (served && served != latest && pmi_job_close(served)) {
        free((char *)served->name);
        free(served);
    }
}

/* MPIs name their shared memory after the job, so each job has another name. */
static struct pmi_job *new_job(int size, int local_size, const char *mapping, uint64_t number)
{
    char *job_name = format_text("%s-%" PRIx64, name, number);
    struct pmi_job served = {size, local_size, launch->universe_size, job_name, mapping, .fence = fence_job};
    return duplicate(&served, 1, sizeof served);
}

static void greet(struct pmi_session *session, int rank)
{
    static char *mapping;
    int local_rank = local_ranks_find(locals, rank);
    if (local_rank < 0)
        return;
    int round = claim(CONTAINER_OF(session, struct pmi_caller, session), local_rank, "PMI");
    if (!round) {
        pmi_session_join(session, new_job(1, 1, "(vector,(0,1,1))", job_id_draw().low), 0, 0);
        return;
    }
    if (round > latest_round) {
        struct pmi_job *previous = latest;
        mapping = previous ? mapping : pmi_mapping(&launch->map);
        latest = new_job(launch->map.size, locals->count, mapping, (uint64_t)round);
        latest_round = round;
        let_go(previous);
    }
    pmi_session_join(session, latest, rank, launch_program_of(launch, rank));
}

static void send_reply(struct pmi_session *session, const char *bytes, size_t length)
{
    bufferevent_write(CONTAINER_OF(session, struct pmi_caller, session)->stream, bytes, length);
}

static void on_finalize(struct pmi_session *session)
{
    release(CONTAINER_OF(session, struct pmi_caller, session), true);
}

/* A rank's child ends alone. */
static void on_failure(struct pmi_session *session, int status, const char *why)
{
    struct pmi_caller *caller = CONTAINER_OF(session, struct pmi_caller, session);
    if (caller->local_rank >= 0 || (session->is_inherited && local_ranks_find(locals, session->rank) >= 0))
        abort_job(session->rank, status, why);
    else if (!session->job)
        die("a process has called mpiexec by PMI, but %s", why);
    else
        shutdown(bufferevent_getfd(caller->stream), SHUT_RDWR);
}

static void on_pmix_finalize(int rank)
{
    int local_rank = local_ranks_find(locals, rank);
    if (local_rank >= 0 && holders[local_rank])
        release(holders[local_rank], true);
}

static void on_pmix_abort(int rank, int status)
{
    char *why = format_text("its own MPI has aborted with code %d", status);
    abort_job(rank, status, why);
    free(why);
}

static void hang_up(struct pmi_caller *caller)
{
    release(caller, false);
    pmi_session_close(&caller->session);
    let_go(caller->session.job);
    if (caller->relay)
        bufferevent_free(caller->relay);
    bufferevent_free(caller->stream);
    free(caller);
}

static void on_closed(struct bufferevent *stream UNUSED, short what UNUSED, void *caller)
{
    hang_up(caller);
}

static struct bufferevent *open_stream(int descriptor, bufferevent_data_cb on_input, struct pmi_caller *caller)
{
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    evutil_make_socket_nonblocking(descriptor);
    struct bufferevent *stream = bufferevent_socket_new(loop, descriptor, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(stream, on_input, NULL, on_closed, caller);
    bufferevent_enable(stream, EV_READ);
    return stream;
}

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void pass_on(struct bufferevent *from, void *argument)
{
    struct pmi_caller *caller = argument;
    bufferevent_write_buffer(from == caller->relay ? caller->stream : caller->relay, bufferevent_get_input(from));
}

/* In every version, a client's first message has its namespace, a zero, and its rank in network order. */
static void start_relay(struct pmi_caller *caller, const char *bytes, size_t length)
{
    static const struct pmix_handlers handlers = {on_pmix_finalize, on_pmix_abort, fence_hosts};
    static uint16_t port;
    uint32_t rank;
    const char *found = length > sizeof rank ? memmem(bytes, length - sizeof rank, name, strlen(name) + 1) : NULL;
    if (!found && length <= PMI_SERVER_REQUEST_LIMIT)
        return;
    int local_rank = -1;
    if (found) {
        memcpy(&rank, found + strlen(name) + 1, sizeof rank);
        local_rank = local_ranks_find(locals, (int)ntohl(rank));
    }
    int round = local_rank < 0 ? 0 : claim(caller, local_rank, "PMIx");
    if (!round) {
        hang_up(caller);
    } else if (round > 1) {
        abort_job(locals->ranks[local_rank], 1,
                  "it has started a further MPI program, on its own MPI. PMIx serves one for each rank; start each "
                  "with an mpiexec of its own");
        bufferevent_disable(caller->stream, EV_READ);
    } else {
        port = port ? port : pmix_server_start(launch, locals, name, &handlers);
        struct sockaddr_in server = loopback(port);
        int descriptor = or_die(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "call PMIx's library");
        or_die(connect(descriptor, (struct sockaddr *)&server, sizeof server), "call PMIx's library");
        caller->relay = open_stream(descriptor, pass_on, caller);
        pass_on(caller->stream, caller);
    }
}

static void on_input(struct bufferevent *stream, void *argument)
{
    struct pmi_caller *caller = argument;
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t length = evbuffer_get_length(input);
    const char *bytes = (const char *)evbuffer_pullup(input, -1);
    if (caller->relay)
        pass_on(stream, caller);
    else if (caller->session.job || caller->session.is_version_2 ||
             (length >= strlen("cmd=") && text_after(bytes, "cmd=")))
        evbuffer_drain(input, pmi_session_take(&caller->session, bytes, length));
    else
        start_relay(caller, bytes, length);
}

void pmi_port_drain(int local_rank)
{
    char bytes[PMI_SERVER_REQUEST_LIMIT];
    for (struct pmi_caller *caller; holders && (caller = holders[local_rank]);) {
        struct evbuffer *input = bufferevent_get_input(caller->stream);
        ssize_t length = recv(bufferevent_getfd(caller->stream), bytes, sizeof bytes, 0);
        if (length < 0 && errno == EAGAIN)
            return;
        if (length <= 0) {
            hang_up(caller);
            return;
        }
        evbuffer_unfreeze(input, 0); /* libevent lets only its own loop add to it */
        evbuffer_add(input, bytes, (size_t)length);
        on_input(caller->stream, caller);
    }
}

static void on_call(int listener, short what UNUSED, void *argument UNUSED)
{
    static const struct pmi_handlers handlers = {send_reply, greet, on_finalize, on_failure};
    int descriptor = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (descriptor < 0 && (errno == EAGAIN || errno == ECONNABORTED))
        return;
    if (!tcp_peer_is_own(or_die(descriptor, "let a rank's own MPI join"))) {
        close(descriptor);
        return;
    }
    struct pmi_caller *caller = allocate(1, sizeof *caller);
    *caller = (struct pmi_caller){open_stream(descriptor, on_input, caller), NULL, {.handlers = &handlers}, -1};
}

/* Without a loopback device the port is 0, at which an MPI fails. The job may never need it. */
static void open_port(void)
{
    struct sockaddr_in own = loopback(0);
    int listener = socket_listen((struct sockaddr *)&own, sizeof own, 0, 0, 0);
    if (listener >= 0)
        loop_watch(listener, EV_READ, on_call, NULL);
    address = format_text("127.0.0.1:%d", ntohs(own.sin_port));
    /* This name shows in those of an MPI's files, so it is not the job's id. */
    name = format_text(OWN_NAMESPACE "%016" PRIx64, mix64(launch->id.low) ^ launch->id.high);
    holders = allocate_zeroed((size_t)locals->count, sizeof(struct pmi_caller *));
}

void pmi_port_offer(bool may_be_needed)
{
    static const char *const versions[] = {"PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3",
                                           "PMIX_SERVER_URI21"};
    static const char *const unneeded[] = {"PMI_PORT", OWN_PORT_VARIABLE, "PMI_ID", "PMIX_NAMESPACE", "PMIX_RANK"};
    unsetenv("PMI_FD");
    for (size_t i = 0; !may_be_needed && i < COUNT_OF(unneeded); i++)
        unsetenv(unneeded[i]);
    if (!may_be_needed)
        return;
    if (!address)
        open_port();
    setenv("PMI_PORT", address, true);
    setenv(OWN_PORT_VARIABLE, address, true);
    setenv("PMIX_NAMESPACE", name, true);
    char *uri = format_text("tutti.0;tcp4://%s", address);
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        setenv(versions[i], uri, true);
    free(uri);
    setenv("PMIX_SECURITY_MODE", "none", true);
    setenv("PMIX_GDS_MODULE", "hash", true);
    setenv("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC", true);
    /* Open MPI 4 would run alone, since none of its own launchers is there. MPICH 5 refuses to choose a protocol. */
    setenv("OMPI_MCA_schizo", "ompi", true);
    setenv("MPIR_CVAR_PMI_VERSION", "1", false);
}

void pmi_port_prepare(struct channel *channel, const struct launch *request, const struct local_ranks *ranks)
{
    root = channel;
    launch = request;
    locals = ranks;
}
