/* A thread in each rank keeps a connection to its neighbours in the tree and to its own process, and tells a verdict
 * what happens on them. */
#include "bootstrap/pmi/failure_detector.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "base/settings.h"
#include "bootstrap/segment.h"
#include "job/verdict.h"
#include "net/socket.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    GRACE_MS = 1000,  /* after a death, for a launcher that ends the job itself, and knows the signal */
    STAGGER_MS = 500, /* between ranks that have lost their parent, so that only the first prints */
    SPREAD_MS = 50,   /* for CONTROL_ENDING to reach all, so that the coming deaths are not reported */
    OUTPUT_MS = 1000, /* for the launcher to read the message */
    KILL_MS = 5000    /* for the launcher to act, or for a parent, which may be stopped */
};

struct neighbour {
    struct list link;
    struct rpc_client *client; /* null once it has gone */
    struct verdict_rank state;
    char host[sizeof job.host];
};

static const struct pmi_client *launcher;
static pthread_t thread;
static atomic_int to_thread = -1;

static struct rpc_server server = {.listener = -1};
static uint8_t key[KEY_BYTES];
static struct neighbour self, parent;
static struct list children = LIST_EMPTY(children);
static bool ending;

/* A fatal verdict waits until `verdict_due`. Then it goes to the parent or, failing that, is carried out here. */
static struct verdict verdict;
static int64_t verdict_due = INT64_MAX;
static bool is_passed_up;

static void sleep_ms(int milliseconds)
{
    socket_await(-1, 0, clock_nanoseconds() + (int64_t)milliseconds * MILLISECOND);
}

/* Hydra drops what is still in the pipes when it ends a job. */
static void await_reader(int output)
{
    struct stat file;
    int unread;
    if (fstat(output, &file) != 0 || !S_ISFIFO(file.st_mode))
        return;
    for (int i = 0; i < OUTPUT_MS / SPREAD_MS && ioctl(output, FIONREAD, &unread) == 0 && unread > 0; i++)
        sleep_ms(SPREAD_MS);
}

/* Nothing is flushed: another thread may hold a stream. */
static _Noreturn void end_job(int status, const char *message)
{
    report("%s", message);
    sleep_ms(SPREAD_MS);
    await_reader(STDOUT_FILENO);
    await_reader(STDERR_FILENO);
    launcher->abort(job_exit_status(status));
    sleep_ms(KILL_MS);
    _exit(job_exit_status(status));
}

/* Rank 0 acts at once, and rank 1 next. The delay grows with the rank's logarithm, so it stays within seconds. */
static int stagger_ms(void)
{
    return job.rank ? GRACE_MS + STAGGER_MS * (job.rank > 1 ? 32 - __builtin_clz((unsigned)job.rank - 1) : 0) : 0;
}

static void send_to(const struct neighbour *neighbour, enum control_kind kind, int value, const char *text)
{
    if (neighbour->client)
        rpc_client_send(neighbour->client,
                        (struct control_message){kind, .value = value, .bytes = text, .length = strlen(text)});
}

static void send_to_neighbours(enum control_kind kind, int value)
{
    send_to(&parent, kind, value, "");
    LIST_FOR_EACH(link, &children)
        send_to(CONTAINER_OF(link, struct neighbour, link), kind, value, "");
}

static void spread_ending(void)
{
    if (!ending)
        send_to_neighbours(CONTROL_ENDING, 0);
    ending = true;
}

static void enforce_in(int milliseconds)
{
    verdict_due = clock_nanoseconds() + (int64_t)milliseconds * MILLISECOND;
}

/* Only the event that makes the verdict fatal sets the time. */
static void enforce_if_fatal(int delay_ms)
{
    if (verdict.fatal && verdict_due == INT64_MAX)
        enforce_in(delay_ms);
}

static void enforce_verdict(void)
{
    if (parent.client && !is_passed_up) {
        send_to(&parent, CONTROL_ABORT, verdict.status, verdict.message);
        is_passed_up = true;
        enforce_in(KILL_MS);
        return;
    }
    spread_ending();
    end_job(verdict.status, verdict.message);
}

/* A neighbour has MPI in use until it says otherwise. */
static void watch(struct neighbour *neighbour, struct rpc_client *client, int rank, const char *host)
{
    neighbour->client = client;
    (void)snprintf(neighbour->host, sizeof neighbour->host, "%.*s", (int)sizeof neighbour->host - 1, host);
    neighbour->state = (struct verdict_rank){rank, .host = neighbour->host};
    verdict_on_active(&verdict, &neighbour->state, 1);
}

static struct neighbour *add_child(struct rpc_client *client, const struct control_message *hello)
{
    struct neighbour *child = allocate_zeroed(1, sizeof *child);
    watch(child, client, hello->rank, hello->bytes);
    list_append(&children, &child->link);
    send_to(child, ending ? CONTROL_ENDING : CONTROL_ACTIVE, self.state.active, "");
    return child;
}

static void on_message(struct rpc_client *client, void **state, const struct control_message *message)
{
    struct neighbour *sender = *state;
    if (!sender) {
        *state = add_child(client, message);
    } else if (message->kind == CONTROL_ACTIVE) {
        verdict_on_active(&verdict, &sender->state, message->value != 0);
        if (sender == &self) {
            send_to_neighbours(CONTROL_ACTIVE, message->value);
            send_to(&self, CONTROL_ACTIVE, message->value, "");
        }
    } else if (message->kind == CONTROL_ABORT && sender == &self) {
        verdict_on_message(&verdict, &self.state, message);
    } else if (message->kind == CONTROL_ABORT) { /* a child's verdict */
        verdict_fail(&verdict, message->value, duplicate_text(message->bytes));
    } else if (message->kind == CONTROL_ENDING) {
        spread_ending();
    }
    enforce_if_fatal(0);
}

static void on_disconnect(void *state)
{
    struct neighbour *gone = state;
    gone->client = NULL;
    verdict_on_disconnect(&verdict, &gone->state);
    enforce_if_fatal(GRACE_MS);
    if (gone == &parent && verdict.fatal)
        enforce_in(stagger_ms());
}

static bool has_active_children(void)
{
    return verdict.active_count > self.state.active + parent.state.active;
}

static void *run_detector(void *unused UNUSED)
{
    while (self.client || (!ending && (has_active_children() || verdict.fatal))) {
        if (!ending && clock_nanoseconds() >= verdict_due)
            enforce_verdict();
        rpc_server_turn(&server, ending ? INT64_MAX : verdict_due);
    }
    return NULL;
}

void failure_detector_listen(struct rpc_address *address)
{
    server.listener = rpc_server_listen_anywhere(address, settings.ports.first, settings.ports.last);
    if (server.listener < 0)
        die("cannot listen for the other hosts: %s; see the setting ports", reason_of(errno));
    server.key = memcpy(key, address->key, sizeof key);
}

static void attach_to_parent(struct control_stream connection, int rank, const char *host)
{
    /* A failure shows as a disconnection. */
    control_send(connection,
                 (struct control_message){CONTROL_JOIN, job.rank, WIRE_VERSION, job.host, .length = strlen(job.host)});
    watch(&parent, rpc_server_admit(&server, connection, &parent), rank, host);
}

/* Without rank 0 the job still runs, and deaths within each host are still noticed. */
static void attach_to_rank_0(const struct rpc_address *address)
{
    struct control_stream connection = control_dial(address->host, address->port, address->key);
    if (connection.socket >= 0)
        attach_to_parent(connection, 0, address->host);
    else if (job_host_of(job.rank) == 1)
        report("%s cannot reach rank 0 by the name %s, port %s: %s. The job goes on, but only its launcher can notice "
               "that all ranks of a host have died",
               job.host, address->host, address->port, errno == ENXIO ? "the name is unknown" : control_reason(errno));
}

/* The RPC server needs a stream, and the links carry packets. */
static void connect_host(const int *links)
{
    int ends[2];
    if (job.local_rank > 0) {
        or_die(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "watch over the other ranks");
        segment_send(links[0], 0, (struct control_message){.kind = CONTROL_SOCKET}, ends[1]);
        close(ends[1]);
        close(links[0]);
        attach_to_parent(control_plain(ends[0]), job_rank_of_local(0), job.host);
        return;
    }
    for (int i = 1; i < job.local_size; i++) {
        segment_receive(links[i], i, &ends[0]);
        close(links[i]);
        rpc_server_admit(&server, control_plain(ends[0]), NULL);
    }
}

void failure_detector_start(const struct pmi_client *pmi, const struct rpc_address *address, const int *links)
{
    int ends[2];
    launcher = pmi;
    server.client_limit = job.local_size + job.host_count + 1;
    server.on_message = on_message;
    server.on_disconnect = on_disconnect;
    rpc_server_open(&server);
    connect_host(links);
    if (job.local_rank == 0 && job.rank > 0)
        attach_to_rank_0(address);
    or_die(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "watch over the other ranks");
    watch(&self, rpc_server_admit(&server, control_plain(ends[1]), &self), job.rank, job.host);
    thread = process_start_thread(run_detector, NULL, "tutti-detector");
    to_thread = ends[0];
}

/* The process may _exit next, and by then its neighbours must know whether that is a death. */
void failure_detector_set_active(bool active)
{
    struct control_buffer answer;
    struct control_stream stream = {.socket = to_thread};
    if (control_send(stream, (struct control_message){CONTROL_ACTIVE, .value = active}))
        control_receive(stream, &answer, INT64_MAX);
}

void failure_detector_stop(void)
{
    failure_detector_set_active(false);
    flush_output_streams(); /* exit would do so only after the wait */
    shutdown(to_thread, SHUT_RDWR);
    pthread_join(thread, NULL);
    rpc_server_close(&server);
    close(atomic_exchange(&to_thread, -1));
    LIST_FOR_EACH(link, &children)
        free(CONTAINER_OF(link, struct neighbour, link));
    free(verdict.message);
}

void failure_detector_abort(const struct pmi_client *pmi, int status, const char *why)
{
    char message[DIAGNOSTIC_MAX];
    struct control_message abort = {CONTROL_ABORT, .value = status, .bytes = why, .length = strlen(why)};
    verdict_describe_abort(&(struct verdict){0}, &(struct verdict_rank){job.rank, .host = job.host}, &abort, message);
    if (to_thread < 0) {
        launcher = pmi;
        sleep_ms(2 * stagger_ms()); /* Open MPI's mpirun takes a second to end a job. */
        end_job(status, message);
    }
    await_reader(STDOUT_FILENO);
    await_reader(STDERR_FILENO);
    control_send(control_plain(to_thread), abort);
    sleep_ms(3 * KILL_MS + stagger_ms());
    end_job(status, message);
}
