/* The leader gathers a group, assigns its ranks, passes cards on, and sends all members the verdict on a death. */
#include "bootstrap/peer/leader.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "job/card_table.h"
#include "job/map.h"
#include "job/verdict.h"
#include "net/rpc_server.h"

#include <errno.h>
#include <string.h>

enum {
    SPARE_DESCRIPTORS = 16,
    COPY_DELAY_MS = 250 /* members that finalize this soon after the leader need no copies of the cards */
};

struct member {
    struct rpc_client *client; /* null before a process has joined here, and after it has gone */
    struct group_request request;
    int64_t deadline;
    struct verdict_rank state;
    enum { NO_COPIES, COPIES_SENT, COPIES_KEPT } copies;
    const struct control_message *card; /* in the table; null until it has come */
    size_t sent_bytes;
};

static pthread_t thread;
static struct rpc_server server;
static struct group_request group;
static struct member *members;  /* the first is this process */
static struct member **by_rank; /* until the group is formed, only those that asked for a rank */
static struct verdict verdict;
static struct card_table cards;
static int member_count;
static int64_t deadline = INT64_MAX;
static bool formed, ended;
static bool is_finalizing; /* this process waits in its finalize; `deadline` is when to send copies of the cards */

static void send_to(struct member *member, struct control_message message)
{
    if (!member->client)
        return;
    control_count_sent(rpc_client_socket(member->client), &member->sent_bytes, message.length);
    rpc_client_send(member->client, message);
}

/* This process is told last, as it may exit at once. */
static void send_to_all(enum control_kind kind, int value, const char *text)
{
    for (int i = group.size - 1; i >= 0; i--)
        send_to(&members[i], (struct control_message){kind, .value = value, .bytes = text, .length = strlen(text)});
}

/* Ends the group if the verdict is fatal. */
static void enforce_verdict(void)
{
    if (!verdict.fatal || ended)
        return;
    rpc_server_stop_listening(&server);
    send_to_all(CONTROL_ABORT, verdict.status, verdict.message);
    ended = true;
}

static int compare_hosts(const void *one, const void *other)
{
    uint64_t left = (*(struct member *const *)one)->request.host_identity;
    uint64_t right = (*(struct member *const *)other)->request.host_identity;
    return (left > right) - (left < right);
}

/* Members that asked for no rank get the free ones, host by host. Fills in the host of each rank, and returns how many
 * hosts there are. */
static int assign_ranks(int *hosts)
{
    struct member **sorted = allocate((size_t)group.size, sizeof(struct member *));
    for (int i = 0; i < group.size; i++)
        sorted[i] = &members[i];
    qsort(sorted, (size_t)group.size, sizeof(struct member *), compare_hosts);
    int host = 0;
    for (int i = 0, next = 0; i < group.size; i++) {
        if (sorted[i]->request.rank < 0) {
            while (by_rank[next])
                next++;
            by_rank[sorted[i]->request.rank = next] = sorted[i];
        }
        host += i > 0 && compare_hosts(&sorted[i - 1], &sorted[i]) != 0;
        hosts[sorted[i]->request.rank] = host;
    }
    free(sorted);
    return host + 1;
}

static void send_in_pieces(struct member *member, enum control_kind kind, const void *bytes, size_t length)
{
    for (size_t sent = 0; sent < length; sent += CONTROL_BYTES_LIMIT)
        send_to(member, (struct control_message){kind, .bytes = (const char *)bytes + sent, .length = length - sent});
}

static void send_directory(const int *hosts, int host_count)
{
    struct directory *directory = directory_create(group.size, host_count);
    for (int rank = 0; rank < group.size; rank++)
        directory_enter(directory, host_count, hosts[rank], rank, &by_rank[rank]->request.entry);
    for (int rank = 0; rank < group.size; rank++)
        send_in_pieces(by_rank[rank], CONTROL_DIRECTORY, directory, directory_bytes(group.size, host_count));
    free(directory);
}

static void form_group(void)
{
    rpc_server_stop_listening(&server);
    int *hosts = allocate((size_t)group.size, sizeof *hosts);
    struct job_id id = job_id_draw();
    int host_count = assign_ranks(hosts);
    struct rank_map map = map_compress(hosts, group.size);
    if (group.is_fault_tolerant && host_count > 1)
        send_directory(hosts, host_count);
    for (int rank = 0; rank < group.size; rank++) {
        send_in_pieces(by_rank[rank], CONTROL_MAP, map.stripes, (size_t)map.stripe_count * sizeof *map.stripes);
        send_to(by_rank[rank],
                (struct control_message){CONTROL_WELCOME, rank, WIRE_VERSION, (char *)&id, sizeof id, host_count});
        struct member *member = by_rank[rank];
        member->state = (struct verdict_rank){rank, member->request.pid, .host = member->request.host};
        verdict_on_active(&verdict, &member->state, 1);
    }
    free(map.stripes);
    free(hosts);
    deadline = INT64_MAX;
    formed = true;
}

static char *find_conflict(const struct group_request *request, int version)
{
    if (version != WIRE_VERSION)
        return format_text(
            "pid %d on %s has another version of Tutti (protocol %d) than pid %d on %s (protocol %d); all "
            "members of the group '%s' need the same",
            request->pid, request->host, version, group.pid, group.host, WIRE_VERSION, group.name);
    if (request->size != group.size)
        return format_text("the members of the group '%s' disagree on its size: pid %d on %s has %d, and pid %d on %s "
                           "has %d; give all the same TUTTI_GROUP_SIZE",
                           group.name, group.pid, group.host, group.size, request->pid, request->host, request->size);
    const struct group_request *with = group.is_fault_tolerant ? &group : request;
    const struct group_request *without = group.is_fault_tolerant ? request : &group;
    if (request->is_fault_tolerant != group.is_fault_tolerant)
        return format_text("the members of the group '%s' disagree on fault tolerance: pid %d on %s has it, and pid %d "
                           "on %s has not; give all the same TUTTI_FAULT_TOLERANCE",
                           group.name, with->pid, with->host, without->pid, without->host);
    const struct member *holder = request->rank >= 0 ? by_rank[request->rank] : NULL;
    if (holder)
        return format_text("rank %d of the group '%s' is claimed twice: by pid %d on %s and by pid %d on %s; give each "
                           "its own TUTTI_GROUP_RANK",
                           request->rank, group.name, holder->request.pid, holder->request.host, request->pid,
                           request->host);
    return NULL;
}

/* A process that is dismissed tries the election again. */
static void admit_member(struct rpc_client *client, void **state, const struct control_message *message)
{
    struct group_request request = {0};
    bool is_member = deserialize(pass_group_request, &request, message->bytes, message->length) &&
                     strcmp(request.name, group.name) == 0;
    if (formed || message->kind != CONTROL_JOIN || (!is_member && message->value == WIRE_VERSION)) {
        rpc_client_dismiss(client);
        return;
    }
    struct member *member = members;
    while (member->client)
        member++;
    *state = member;
    char *why = find_conflict(&request, message->value);
    if (why) {
        rpc_client_send(client, (struct control_message){CONTROL_ABORT, .value = EXIT_FAILURE, .bytes = why,
                                                         .length = strlen(why)});
        verdict_fail(&verdict, EXIT_FAILURE, why);
        return;
    }
    *member = (struct member){client, request, .deadline = INT64_MAX};
    if (request.time_left >= 0)
        member->deadline = clock_nanoseconds() + min64(request.time_left, INT64_MAX / 2);
    deadline = min64(deadline, member->deadline);
    if (request.rank >= 0)
        by_rank[request.rank] = member;
    if (++member_count == group.size)
        form_group();
}

static const struct member *first_to_time_out(void)
{
    const struct member *found = members;
    for (int i = 1; i < group.size; i++)
        if (members[i].client && members[i].deadline < found->deadline)
            found = &members[i];
    return found;
}

static void deliver_card(void *member, const struct control_message *card)
{
    send_to(member, *card);
}

/* The first card holds, so an empty one from a member that has gone replaces none. */
static void put_card(struct member *owner, const char *bytes, size_t length)
{
    owner->card = card_table_put(
        &cards, &(struct control_message){CONTROL_CARD, owner->state.rank, .bytes = bytes, .length = length});
}

static void on_message(struct rpc_client *client, void **state, const struct control_message *message)
{
    struct member *member = *state;
    if (!member) {
        admit_member(client, state, message);
    } else if (!formed) {
        rpc_client_dismiss(client);
    } else if (message->kind == CONTROL_ACTIVE) {
        verdict_on_active(&verdict, &member->state, message->value != 0);
        if (member == members && !member->state.active && member->card) {
            is_finalizing = true;
            deadline = clock_nanoseconds() + COPY_DELAY_MS * MILLISECOND;
        } else if (member == members) {
            send_to_all(CONTROL_ACTIVE, message->value, "");
        }
    } else if (message->kind == CONTROL_CARDS_COPIED) {
        member->copies = COPIES_KEPT;
    } else if (message->kind == CONTROL_CARD && message->length <= CARD_BYTES_LIMIT) {
        put_card(member, message->bytes, message->length);
    } else if (message->kind == CONTROL_CARD_WANTED && message->rank >= 0 && message->rank < group.size) {
        card_table_want(&cards, &(struct control_message){CONTROL_CARD_WANTED, .rank = message->rank}, deliver_card,
                        member);
    } else if (message->kind == CONTROL_ABORT) {
        verdict_on_message(&verdict, &member->state, message);
    }
    enforce_verdict();
}

/* Until the group is formed, another process can take the place of one that goes. */
static void on_disconnect(void *state)
{
    struct member *member = state;
    member->client = NULL;
    if (formed) {
        verdict_on_disconnect(&verdict, &member->state);
        enforce_verdict();
        put_card(member, NULL, 0);
    } else {
        member_count--;
        if (member->request.rank >= 0)
            by_rank[member->request.rank] = NULL;
        deadline = first_to_time_out()->deadline;
    }
}

static void send_copies(struct member *member)
{
    for (const struct member *owner = members; owner < members + group.size; owner++) {
        struct control_message copy = owner->card ? *owner->card : (struct control_message){.rank = owner->state.rank};
        copy.kind = CONTROL_CARD_COPY;
        send_to(member, copy);
    }
    send_to(member, (struct control_message){.kind = CONTROL_CARDS_COPIED});
    member->copies = COPIES_SENT;
}

/* This process may _exit after its finalize, so the finalize returns only once each active member has a copy of every
 * card. */
static void advance_finalize(void)
{
    if (clock_nanoseconds() >= deadline)
        deadline = INT64_MAX;
    bool are_due = deadline == INT64_MAX, is_needed = false;
    for (int i = 0; are_due && i < group.size; i++)
        are_due = !members[i].state.active || members[i].card;
    for (int i = 0; i < group.size && (are_due || !is_needed); i++) {
        if (are_due && members[i].state.active && members[i].copies == NO_COPIES)
            send_copies(&members[i]);
        is_needed |= members[i].state.active && members[i].copies != COPIES_KEPT;
    }
    if (is_needed)
        return;
    is_finalizing = false;
    deadline = INT64_MAX;
    send_to_all(CONTROL_ACTIVE, false, "");
}

static void *lead(void *unused UNUSED)
{
    while (!ended && (!formed || members->client || verdict.active_count > 0)) {
        if (is_finalizing)
            advance_finalize();
        if (formed || clock_nanoseconds() < deadline)
            rpc_server_turn(&server, deadline);
        else
            verdict_fail(
                &verdict, EXIT_FAILURE,
                format_text("only %d of the %d processes of the group '%s' came within %d s; start the others, "
                            "or raise TUTTI_GROUP_TIMEOUT",
                            member_count, group.size, group.name, first_to_time_out()->request.timeout));
        enforce_verdict();
    }
    return NULL;
}

void pass_group_request(struct serial *serial, void *object)
{
    struct group_request *request = object;
    pass_int(serial, &request->pid, 0, INT32_MAX);
    pass_chars(serial, request->host, sizeof request->host);
    pass_chars(serial, request->name, sizeof request->name);
    pass_uint64(serial, &request->host_identity);
    pass_int64(serial, &request->time_left);
    pass_int(serial, &request->timeout, INT32_MIN, INT32_MAX);
    pass_int(serial, &request->size, 1, GROUP_SIZE_LIMIT);
    pass_int(serial, &request->rank, -1, request->size - 1);
    pass_flag(serial, &request->is_fault_tolerant);
    pass_chars(serial, request->entry.host.name, sizeof request->entry.host.name);
    pass_chars(serial, request->entry.host.address, sizeof request->entry.host.address);
    pass_int(serial, &request->entry.port, 0, UINT16_MAX);
}

bool leader_send_request(struct control_stream stream, const struct group_request *request)
{
    struct blob blob = serialize(pass_group_request, request);
    bool is_sent = control_send(stream, (struct control_message){CONTROL_JOIN, .value = WIRE_VERSION,
                                                                 .bytes = blob.bytes, .length = blob.length});
    free(blob.bytes);
    return is_sent;
}

struct control_stream leader_start(int listener, const uint8_t *key, const struct group_request *own)
{
    group = *own;
    verdict = (struct verdict){.group = group.name};
    int allowed = process_allow_descriptors(group.size + PROGRAMS_DESCRIPTORS), ends[2];
    if (allowed < group.size + SPARE_DESCRIPTORS)
        die("a group of %d needs more than the %d descriptors that are allowed; raise ulimit -n", group.size, allowed);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        !leader_send_request(control_plain(ends[0]), own))
        die("cannot lead the group '%s': %s", group.name, reason_of(errno));
    members = allocate_zeroed((size_t)group.size, sizeof *members);
    by_rank = allocate_zeroed((size_t)group.size, sizeof(struct member *));
    server = (struct rpc_server){.listener = listener,
                                 .key = key,
                                 .client_limit = allowed,
                                 .on_message = on_message,
                                 .on_disconnect = on_disconnect};
    rpc_server_open(&server);
    /* Its request is ready before any caller's, so it becomes members[0]. */
    rpc_server_admit(&server, control_plain(ends[1]), NULL);
    thread = process_start_thread(lead, NULL, "tutti-leader");
    return control_plain(ends[0]);
}

void leader_finish(void)
{
    pthread_join(thread, NULL);
    rpc_server_close(&server);
    card_table_free(&cards);
    free(members);
    free(by_rank);
    free(verdict.message);
}
