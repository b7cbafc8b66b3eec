/* Published names. On a host, each is an abstract socket that answers with the port, and goes with its publisher. */
#include "dynamic/names.h"

#include "base/diagnostic.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "dynamic/blocking.h"
#include "dynamic/port.h"
#include "job/job.h"
#include "job/link.h"
#include "message/core/race.h"
#include "names/server_client.h"
#include "net/events.h"
#include "net/local_socket.h"
#include "object/error.h"
#include "transport/transport.h"

#include <errno.h>
#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SOCKET_NAME_BYTES = 100, QUEUE_TIMEOUT_SECONDS = 5 };

struct publication {
    struct list link;
    struct watch listener;
    char service[NAME_BYTES], port[NAME_BYTES];
};

static struct list publications = LIST_EMPTY(publications);
static pthread_mutex_t fork_guard = PTHREAD_MUTEX_INITIALIZER; /* so that a child finds the list whole */

static void bar_forks(void)
{
    pthread_mutex_lock(&fork_guard);
}

static void allow_forks(void)
{
    pthread_mutex_unlock(&fork_guard);
}

/* A forked child's copy of a socket would hold the name, and answer nobody. */
static void close_in_child(void)
{
    LIST_FOR_EACH(link, &publications) {
        int listener = CONTAINER_OF(link, struct publication, link)->listener.descriptor;
        if (listener >= 0)
            close(listener);
    }
    list_init(&publications);
    allow_forks();
}

static void watch_forks(void)
{
    pthread_atfork(bar_forks, allow_forks, close_in_child);
}

static void add_publication(struct publication *publication)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    bar_forks();
    list_append(&publications, &publication->link);
    allow_forks();
    if (publication->listener.descriptor >= 0) {
        transports_demand_service(0);
        events_add(&background, &publication->listener, EPOLLIN);
    }
}

static const char *socket_of(const char *service, char name[static SOCKET_NAME_BYTES])
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    char digits[2 * sizeof hash + 1];
    crypto_hash_sha256(hash, (const uint8_t *)service, strlen(service));
    snprintf(name, SOCKET_NAME_BYTES, "tutti-name-%u-%s", geteuid(),
             sodium_bin2hex(digits, sizeof digits, hash, sizeof hash));
    return name;
}

static bool answer(struct watch *listener, uint32_t events UNUSED)
{
    const char *port = CONTAINER_OF(listener, struct publication, listener)->port;
    int asker = local_accept(listener->descriptor, SOCK_NONBLOCK);
    if (asker < 0 && errno == EMFILE && !more_descriptors())
        or_die(asker, "answer a look-up of a name");
    if (asker < 0)
        return false;
    send(asker, port, strlen(port) + 1, MSG_NOSIGNAL);
    close(asker);
    return true;
}

/* Gives 0 or an errno: EACCES if the name is another user's. With a port to fill in it may sleep; it needs no lock. */
static int ask_host(const char *service, char *port)
{
    char name[SOCKET_NAME_BYTES];
    int asker =
        local_dial(socket_of(service, name), SOCK_SEQPACKET | (port ? 0 : SOCK_NONBLOCK), QUEUE_TIMEOUT_SECONDS);
    if (asker < 0)
        return errno;
    bool is_answered = !port || TEMP_FAILURE_RETRY(recv(asker, port, NAME_BYTES, 0)) > 0;
    close(asker);
    return is_answered ? 0 : ECONNREFUSED;
}

/* A question to another process, which may be slow to answer. */
struct name_query {
    enum name_verb verb;
    const char *service;
    char *port;
    int result;
    char problem[SERVER_PROBLEM_BYTES];
};

static void query_server(void *subject)
{
    struct name_query *query = subject;
    query->result = (int)server_ask(query->verb, query->service, query->port);
    snprintf(query->problem, sizeof query->problem, "%s", server_problem());
}

/* mpiexec keeps the names of a job on several hosts. */
static bool job_has_names(void)
{
    return job.host_count > 1 && job_has_agent();
}

/* It waits as long as mpiexec takes, and dies if that has gone. */
static void query_launcher(void *subject)
{
    static pthread_mutex_t one_question = PTHREAD_MUTEX_INITIALIZER;
    struct name_query *query = subject;
    char bytes[2 * NAME_BYTES];
    struct control_buffer reply;
    pthread_mutex_lock(&one_question);
    if (!job_ask(name_request(query->verb, query->service, query->port, bytes), &reply, NULL))
        die("cannot reach mpiexec about the name '%s': %s", query->service, reason_of(errno));
    pthread_mutex_unlock(&one_question);
    if (query->verb == NAME_LOOKUP)
        snprintf(query->port, NAME_BYTES, "%.*s", NAME_BYTES - 1, reply.message.bytes);
    query->result = reply.message.value;
}

static void query_host(void *subject)
{
    struct name_query *query = subject;
    query->result = ask_host(query->service, query->port);
}

static int ask(void (*query_function)(void *query), struct name_query *query)
{
    blocking_run(query_function, query);
    return query->result;
}

static int taken(const char *service)
{
    return fail(MPI_ERR_SERVICE, "'%s' is published already; unpublish it first, or choose another name", service);
}

static int publish_on_host(struct publication *publication)
{
    char name[SOCKET_NAME_BYTES];
    int listener = local_listen(socket_of(publication->service, name), SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (listener >= 0) {
        publication->listener = (struct watch){listener, answer};
        return MPI_SUCCESS;
    }
    if (errno != EADDRINUSE)
        return fail(MPI_ERR_SERVICE, "cannot publish '%s': %s", publication->service, reason_of(errno));
    if (ask_host(publication->service, NULL) != EACCES)
        return taken(publication->service);
    return fail(MPI_ERR_SERVICE, "another user of this host holds the socket for '%s'; choose another name",
                publication->service);
}

static int publish_at_server(struct name_query *query)
{
    int result = ask(query_server, query);
    if (result == NAME_TAKEN)
        return taken(query->service);
    return result == NAME_OK ? MPI_SUCCESS : fail(MPI_ERR_SERVICE, "%s", query->problem);
}

static int check_call(const char *service, int error_class)
{
    int error = ports_check_started();
    if (error || strlen(service) < NAME_BYTES)
        return error;
    return fail(error_class, "service_name has %zu characters, and the limit is %d", strlen(service), NAME_BYTES - 1);
}

int name_publish(const char *service, const char *port)
{
    int error = check_call(service, MPI_ERR_SERVICE);
    if (error)
        return error;
    if (strlen(port) >= MPI_MAX_PORT_NAME)
        return fail(MPI_ERR_PORT, "port_name has %zu characters, which no port has", strlen(port));
    struct publication *publication = allocate(1, sizeof *publication);
    publication->listener.descriptor = -1;
    memcpy(publication->service, service, strlen(service) + 1);
    memcpy(publication->port, port, strlen(port) + 1);
    struct name_query query = {NAME_PUBLISH, service, .port = publication->port};
    error = server_is_set() ? publish_at_server(&query) : publish_on_host(publication);
    if (!error && !server_is_set() && job_has_names() && ask(query_launcher, &query) != NAME_OK) {
        close(publication->listener.descriptor);
        error = taken(service);
    }
    if (error) {
        free(publication);
        return error;
    }
    add_publication(publication);
    return MPI_SUCCESS;
}

static int withdraw(struct publication *publication)
{
    int error = MPI_SUCCESS;
    bar_forks();
    list_remove(&publication->link);
    allow_forks();
    struct name_query query = {NAME_UNPUBLISH, publication->service, .port = publication->port};
    if (server_is_set()) {
        if (ask(query_server, &query) == NAME_FAILED)
            error = fail(MPI_ERR_SERVICE, "%s", query.problem);
    } else {
        events_remove(&background, &publication->listener);
        close(publication->listener.descriptor);
        if (job_has_names())
            ask(query_launcher, &query);
    }
    free(publication);
    return error;
}

int name_unpublish(const char *service, const char *port)
{
    LIST_FOR_EACH(link, &publications) {
        struct publication *publication = CONTAINER_OF(link, struct publication, link);
        if (strcmp(publication->service, service) == 0 && strcmp(publication->port, port) == 0)
            return withdraw(publication);
    }
    return fail(MPI_ERR_SERVICE, "this process has not published '%.200s' with that port", service);
}

const char *names_first_published(void)
{
    return list_is_empty(&publications) ? NULL : CONTAINER_OF(publications.next, struct publication, link)->service;
}

void names_withdraw_all(void)
{
    while (!list_is_empty(&publications))
        withdraw(CONTAINER_OF(publications.next, struct publication, link));
    server_disconnect();
}

static int look_up(const char *service, char port[static NAME_BYTES])
{
    struct name_query query = {NAME_LOOKUP, service, .port = port};
    if (!server_is_set() && job_has_names() && ask(query_launcher, &query) == NAME_OK)
        return MPI_SUCCESS;
    int result = ask(server_is_set() ? query_server : query_host, &query);
    if (server_is_set() ? result == NAME_OK : result == 0)
        return MPI_SUCCESS;
    if (server_is_set())
        return result == NAME_FAILED ? fail(MPI_ERR_NAME, "%s", query.problem)
                                     : fail(MPI_ERR_NAME, "nobody has published '%s' at the server", service);
    if (result == EACCES)
        return fail(MPI_ERR_NAME, "another user of this host holds the socket for '%s'", service);
    if (result == EAGAIN)
        return fail(MPI_ERR_NAME,
                    "the socket for '%s' has taken no connection for %d s; its publisher is stopped, or another user "
                    "of this host holds it",
                    service, QUEUE_TIMEOUT_SECONDS);
    if (result != ECONNREFUSED)
        return fail(MPI_ERR_NAME, "cannot look up '%s': %s", service, reason_of(result));
    if (job.host_count > 1 && !job_has_names())
        return fail(MPI_ERR_NAME,
                    "nobody on this host has published '%s'; without Tutti's mpiexec, a name reaches other hosts only "
                    "with `tutti server` and the setting server",
                    service);
    return fail(MPI_ERR_NAME,
                "nobody in this job or on this host has published '%s'; jobs on different hosts need "
                "`tutti server` and the setting server",
                service);
}

int name_lookup(const char *service, char *port)
{
    char found[NAME_BYTES];
    races_lose_track();
    int error = check_call(service, MPI_ERR_NAME);
    if (!error)
        error = look_up(service, found);
    if (!error)
        snprintf(port, MPI_MAX_PORT_NAME, "%.*s", MPI_MAX_PORT_NAME - 1, found);
    return error;
}
