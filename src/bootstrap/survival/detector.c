/* The thread that keeps the roster. It calls each neighbour and sends on that line, and receives on the lines that
 * others have made. A line that breaks is made again: only a refusal, or a silent host, shows that a rank has gone. */
#include "bootstrap/survival/detector.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "bootstrap/segment.h"
#include "bootstrap/survival/quorum.h"
#include "job/notice.h"
#include "net/rpc_server.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HAS_DIED " has died, exited without MPI_Finalize, or lost its host"

enum {
    CALL_MS = 10000,  /* for a host to answer */
    RECALL_MS = 4000, /* the same after a line has broken, which silence takes 12 s to do */
    ABORT_MS = 2000,  /* for an abort to reach all; a stopped rank never confirms it */
    OUTPUT_MS = 100,  /* for the message to come before a launcher sees an exit, and perhaps drops all output */
    BATCHES = 64      /* of input, between two rounds of output */
};

/* This rank's line to another. */
struct rank_line {
    int rank;
    struct rpc_client *client; /* null while the call lasts */
    struct peer_call call;
    struct list calling;
    bool wants_card;
};

static struct rpc_server server;
static struct directory *directory;
static int *hosts;
static struct job_roster roster;
static struct rank_line **lines; /* by rank */
static struct list calls = LIST_EMPTY(calls);
static struct rpc_client **card_callers; /* by rank: it has asked for this one's card before there was one */
static struct control_message card;

static pthread_t thread;
static struct rpc_client *program, *library; /* its orders come from the one, and cards and notices go to the other */
static bool is_awaited;                      /* the program waits for the roster to settle */

static bool *condemned;            /* by rank, if the coming abort is not for all */
static char cause[DIAGNOSTIC_MAX]; /* of this rank's abort */
static int64_t exit_due = INT64_MAX;

static int32_t state_of(int rank)
{
    return roster.entries[rank].state;
}

static bool is_doomed(void)
{
    return state_of(job.rank) >= ROSTER_DOOMED;
}

static const char *host_of(int rank)
{
    return directory ? directory->hosts[hosts[rank]].name : job.host;
}

/* Returns `text`: the rank's name, and the words. */
static char *describe(int rank, const char *words, char text[static DIAGNOSTIC_MAX])
{
    if (*settings.group)
        (void)snprintf(text, DIAGNOSTIC_MAX, "rank %d of the group '%s' on %s%.2000s", rank, settings.group,
                       host_of(rank), words);
    else
        (void)snprintf(text, DIAGNOSTIC_MAX, "rank %d on %s%.2000s", rank, host_of(rank), words);
    return text;
}

/* `victims` is by rank, or null for all. */
static void doom(int status, const char *why, const bool *victims)
{
    if (is_doomed())
        return;
    (void)snprintf(cause, sizeof cause, "%s", why);
    for (int rank = 0; rank < job.size; rank++)
        if (!victims || victims[rank] || rank == job.rank)
            roster_raise(&roster, rank, ROSTER_DOOMED + (job.rank << 8) + job_exit_status(status));
}

/* Of ranks that abort together, only the one whose doom has won says why. Each member of a group may have a terminal of
 * its own. Nothing is flushed: another thread may hold a stream. */
static _Noreturn void meet_doom(void)
{
    char text[DIAGNOSTIC_MAX];
    if (roster_has_gone(&roster, job.rank)) {
        report("%s", *cause
                         ? cause
                         : describe(job.rank, " ends, as another rank could not reach it and has given it up", text));
        _exit(EXIT_FAILURE);
    }
    int culprit = (state_of(job.rank) - ROSTER_DOOMED) >> 8;
    if (*cause && culprit == job.rank)
        report("%s", cause);
    else if (*settings.group)
        report("%s", describe(culprit, " has ended this process, and says why", text));
    usleep(OUTPUT_MS * 1000);
    _exit(state_of(job.rank) & 0xff);
}

static void address_call(struct peer_call *call, int rank)
{
    call->is_unix = !directory;
    if (call->is_unix) {
        segment_name_socket("detector", rank, call->port);
        return;
    }
    call->host = hosts[rank] == hosts[job.rank] ? NULL : directory->hosts[hosts[rank]].address;
    (void)snprintf(call->port, sizeof call->port, "%d", directory_ports(directory, job.host_count)[rank]);
}

static void start_call(struct rank_line *line, int milliseconds)
{
    line->client = NULL;
    line->call = (struct peer_call){&server.events, .key = server.key,
                                    .deadline = clock_nanoseconds() + (int64_t)milliseconds * MILLISECOND};
    address_call(&line->call, line->rank);
    call_start(&line->call);
    list_append(&calls, &line->calling);
}

static struct rank_line *line_to(int rank)
{
    if (!lines[rank]) {
        lines[rank] = allocate_zeroed(1, sizeof **lines);
        lines[rank]->rank = rank;
        start_call(lines[rank], CALL_MS);
    }
    return lines[rank];
}

static void free_line(struct rank_line *line)
{
    lines[line->rank] = NULL;
    free(line);
}

static bool has_line(struct job_roster *unused UNUSED, int rank)
{
    return line_to(rank)->client;
}

static void send_on_line(struct job_roster *unused UNUSED, int rank, struct control_message message)
{
    message.rank = job.rank;
    rpc_client_send(lines[rank]->client, message);
}

static void pass_card(struct rank_line *line, const char *bytes, size_t length)
{
    if (line->wants_card && library)
        rpc_client_send(library, (struct control_message){CONTROL_CARD, line->rank, .bytes = bytes, .length = length});
    line->wants_card = false;
}

/* A rank that was given up may live, and must then end. */
static void tell_verdict(struct rpc_client *client, int rank)
{
    int32_t news[] = {rank, state_of(rank)};
    rpc_client_send(client, (struct control_message){CONTROL_ROSTER, job.rank, .bytes = (char *)news, sizeof news});
}

static void tell_library(int rank)
{
    struct notice_room room;
    char text[NOTICE_WHY_BYTES];
    (void)snprintf(text, sizeof text, "on %s" HAS_DIED, host_of(rank));
    const char *why = state_of(rank) == ROSTER_LEFT ? NULL : text;
    if (library && rank != job.rank && !is_doomed())
        rpc_client_send(library, notice_encode(CONTROL_DEATH, notice_of((struct identity){job.id, rank}, why), &room));
}

static void on_gone(struct job_roster *unused UNUSED, int rank)
{
    tell_library(rank);
    struct rank_line *line = lines[rank];
    if (line)
        pass_card(line, NULL, 0);
    if (line && line->client) {
        tell_verdict(line->client, rank);
        rpc_client_dismiss(line->client);
    }
}

static void name_death(struct job_roster *unused UNUSED, int rank)
{
    char text[DIAGNOSTIC_MAX];
    if (!is_doomed())
        report("%s", describe(rank, HAS_DIED "; the others go on", text));
}

static void on_silence(int host)
{
    char text[DIAGNOSTIC_MAX];
    bool is_in_use = false;
    for (int rank = 0; rank < job.size; rank++)
        is_in_use |= hosts[rank] == host && state_of(rank) < ROSTER_DOOMED && state_of(rank) % 2;
    if (is_in_use && !quorum_is_held(&roster, host, address_call)) {
        bool *is_local = allocate((size_t)job.size, sizeof *is_local);
        for (int rank = 0; rank < job.size; rank++)
            is_local[rank] = hosts[rank] == hosts[job.rank];
        (void)snprintf(text, sizeof text,
                       "%s does not answer, nor do enough other hosts for the ranks on %s to go on. The network may be "
                       "cut, and only the side with most of the job's hosts goes on",
                       directory->hosts[host].name, job.host);
        doom(EXIT_FAILURE, text, is_local);
        free(is_local);
        return;
    }
    for (int rank = 0; rank < job.size; rank++)
        if (hosts[rank] == host)
            roster_on_gone(&roster, rank);
}

/* Until a rank has started, a firewall is as likely a cause, and all would go on alone. */
static void on_unreached(int rank, enum call_outcome outcome)
{
    char text[DIAGNOSTIC_MAX];
    if (state_of(rank) == 0) {
        size_t length = strlen(describe(rank, " has died while it started MPI", text));
        if (directory)
            (void)snprintf(text + length, sizeof text - length,
                           ", or %s cannot reach it at %s port %d. With fault tolerance each rank listens on a second "
                           "port; the setting ports helps with a firewall",
                           job.host, directory->hosts[hosts[rank]].address,
                           directory_ports(directory, job.host_count)[rank]);
        doom(EXIT_FAILURE, text, NULL);
    }
    if (outcome == CALL_REFUSED)
        roster_on_gone(&roster, rank);
    else if (!is_doomed())
        on_silence(hosts[rank]);
}

static void ask_for_card(const struct rank_line *line)
{
    if (line->client && line->wants_card)
        send_on_line(NULL, line->rank, (struct control_message){.kind = CONTROL_CARD_WANTED});
}

/* Returns when it is next due, which is at once if the roster may have changed. */
static int64_t advance_calls(void)
{
    int64_t due = INT64_MAX;
    LIST_FOR_EACH(link, &calls) {
        struct rank_line *line = CONTAINER_OF(link, struct rank_line, calling);
        enum call_outcome outcome = roster_has_gone(&roster, line->rank) ? CALL_REFUSED : call_advance(&line->call);
        due = min64(due, outcome == CALL_PENDING ? line->call.due : 0);
        if (outcome == CALL_PENDING)
            continue;
        call_end(&line->call);
        list_remove(link);
        if (outcome == CALL_ANSWERED) {
            line->client = rpc_server_admit(&server, line->call.stream, line);
            roster_on_line(&roster, line->rank);
            ask_for_card(line);
            continue;
        }
        if (line->call.outcome == CALL_ANSWERED)
            control_close(&line->call.stream);
        on_unreached(line->rank, outcome);
        free_line(line);
    }
    return due;
}

static void on_program_message(const struct control_message *message)
{
    if (message->kind == CONTROL_ACTIVE) {
        if (!is_doomed() && state_of(job.rank) % 2 != message->value)
            roster_raise(&roster, job.rank, state_of(job.rank) + 1);
        is_awaited = true;
    } else if (message->kind == CONTROL_SOCKET) {
        library = rpc_server_admit(&server, control_plain(message->value), &library);
        for (int rank = 0; rank < job.size; rank++)
            if (roster_has_gone(&roster, rank))
                tell_library(rank);
    } else if (message->kind == CONTROL_CARD) {
        card = *message;
        card.bytes = duplicate(message->bytes, message->length, 1);
        for (int rank = 0; rank < job.size; rank++)
            if (card_callers[rank])
                rpc_client_send(card_callers[rank], card);
    } else if (message->kind == CONTROL_CARD_WANTED &&
               (message->rank == job.rank || roster_has_gone(&roster, message->rank))) {
        pass_card(&(struct rank_line){message->rank, .wants_card = true}, card.bytes,
                  message->rank == job.rank ? card.length : 0);
    } else if (message->kind == CONTROL_CARD_WANTED) {
        line_to(message->rank)->wants_card = true;
        ask_for_card(lines[message->rank]);
    } else if (message->kind == CONTROL_CONDEMNED) {
        if (!condemned)
            condemned = allocate_zeroed((size_t)job.size, sizeof *condemned);
        condemned[message->rank] = true;
    } else if (message->kind == CONTROL_ABORT) {
        char text[DIAGNOSTIC_MAX];
        size_t length = strlen(describe(job.rank, ": ", text));
        (void)snprintf(text + length, sizeof text - length, "%s", message->bytes);
        doom(message->value, text, condemned);
    }
}

/* A client's state is its line, if this rank has called; or else its place in `card_callers`, once it has asked. */
static bool is_card_caller(void *state)
{
    return (uintptr_t)state - (uintptr_t)card_callers < (size_t)job.size * sizeof *card_callers;
}

static void on_message(struct rpc_client *client, void **state, const struct control_message *message)
{
    int sender = message->rank;
    if (client == program) {
        on_program_message(message);
    } else if (sender < 0 || sender >= job.size || sender == job.rank) {
        rpc_client_dismiss(client);
    } else if (roster_has_gone(&roster, sender)) {
        if (!*state)
            tell_verdict(client, sender);
    } else if (message->kind == CONTROL_CARD_WANTED && card.bytes) {
        rpc_client_send(client, card);
    } else if (message->kind == CONTROL_CARD_WANTED && !*state) {
        card_callers[sender] = client;
        *state = &card_callers[sender];
    } else if (message->kind == CONTROL_CARD && *state && *state == lines[sender] &&
               message->length <= CARD_BYTES_LIMIT) {
        pass_card(*state, message->bytes, message->length);
        if (!roster.entries[sender].is_neighbour)
            rpc_client_dismiss(client);
    } else {
        roster_on_message(&roster, sender, message);
    }
}

static void on_disconnect(void *state)
{
    struct rank_line *line = state;
    if (state == &program || state == &library || is_card_caller(state))
        *(struct rpc_client **)state = NULL;
    else if (!roster_has_gone(&roster, line->rank) && (line->wants_card || roster.entries[line->rank].is_neighbour))
        start_call(line, RECALL_MS);
    else
        free_line(line);
}

static void *keep_roster(void *unused UNUSED)
{
    while (program) {
        bool is_settled = roster_advance(&roster);
        if (is_doomed() && exit_due == INT64_MAX)
            exit_due = clock_nanoseconds() + (int64_t)ABORT_MS * MILLISECOND;
        if (is_doomed() && (is_settled || roster_has_gone(&roster, job.rank) || clock_nanoseconds() >= exit_due))
            meet_doom();
        if (is_settled && is_awaited)
            rpc_client_send(program, (struct control_message){.kind = CONTROL_ACTIVE});
        is_awaited &= !is_settled;
        int64_t due = min64(advance_calls(), exit_due);
        if (due > 0)
            rpc_server_turn(&server, due);
        for (int i = 0; i < BATCHES && program && events_dispatch(&server.events); i++)
            continue;
    }
    return NULL;
}

int detector_start(int listener, struct directory *all)
{
    int ends[2];
    directory = all;
    hosts = allocate((size_t)job.size, sizeof *hosts);
    for (int rank = 0; rank < job.size; rank++)
        hosts[rank] = job_host_of(rank);
    lines = allocate_zeroed((size_t)job.size, sizeof(struct rank_line *));
    card_callers = allocate_zeroed((size_t)job.size, sizeof(struct rpc_client *));
    roster = (struct job_roster){job.rank, job.size,     job.host_count, hosts,
                                 has_line, send_on_line, on_gone,        .name_death = name_death};
    roster_open(&roster);
    roster_raise(&roster, job.rank, 1);
    process_allow_descriptors(3 * (job.local_size + job.host_count) + PROGRAMS_DESCRIPTORS);
    server.listener = listener;
    server.key = all ? all->key : NULL;
    server.client_limit = INT_MAX;
    server.on_message = on_message;
    server.on_disconnect = on_disconnect;
    rpc_server_open(&server);
    server.acceptor.challenged.limit += job.local_size + job.host_count;
    or_die(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "watch over the other ranks");
    program = rpc_server_admit(&server, control_plain(ends[1]), &program);
    thread = process_start_thread(keep_roster, NULL, "tutti-detector");
    return ends[0];
}

void detector_stop(int stream)
{
    shutdown(stream, SHUT_RDWR);
    pthread_join(thread, NULL);
    close(stream);
    for (int rank = 0; rank < job.size; rank++) {
        if (lines[rank] && !lines[rank]->client && lines[rank]->call.outcome == CALL_ANSWERED)
            control_close(&lines[rank]->call.stream);
        if (lines[rank])
            call_end(&lines[rank]->call);
        free(lines[rank]);
    }
    rpc_server_close(&server);
    roster_close(&roster);
    void *blocks[] = {lines, card_callers, hosts, directory, (char *)card.bytes};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
}

bool detector_is_caller(void)
{
    return pthread_equal(thread, pthread_self());
}
