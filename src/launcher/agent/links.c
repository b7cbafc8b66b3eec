/* The agent's side of job/link.h. */
#include "launcher/agent/links.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/reason.h"
#include "job/checkpoint_steps.h"
#include "job/link.h"
#include "launcher/agent/backtrace.h"
#include "launcher/agent/checkpoint.h"
#include "launcher/agent/finding_lines.h"
#include "launcher/agent/news.h"
#include "launcher/agent/ranks.h"
#include "launcher/agent/root_clock.h"
#include "launcher/agent/rounds.h"
#include "launcher/agent/spawned_jobs.h"
#include "launcher/agent/trace_rings.h"
#include "launcher/wire/loop.h"
#include "net/local_socket.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* How long a script may take to exit with the status of its crashed MPI program, which the agent cannot see.
 * A debugger has more to tidy up, and gets most of the time until the program's peers would report the loss. */
enum { SCRIPT_GRACE_MS = 300, DEBUGGER_GRACE_MS = LAUNCHER_HEAD_START_SECONDS * 1000 * 3 / 4 };
/* With fault tolerance the survivors wait meanwhile, and only the wording of the cause is at stake. */
enum { SURVIVORS_GRACE_MS = 20 };

struct rank_link {
    struct event *readable;
    struct rank_slot *slot;      /* NULL until it has joined */
    struct bufferevent *answers; /* for cards and notices; or NULL */
    pid_t pid;
    struct spawned_root spawned; /* if it is no rank's, but that of a spawned job's root */
};

struct rank_slot {
    struct rank_link *holder;
    int round, vanished_round;
    int *wanted, wanted_count; /* the rounds that its card was wanted for */
    pid_t pid;                 /* of its latest holder, or 0 */
    int grace_ms;
    bool active, retired, has_finalized;
    bool is_away;    /* it has given up its link for a checkpoint, and is to rejoin */
    bool is_claimed; /* by a program on an MPI of its own, in place of a holder */
    bool vanished;   /* an MPI program under the rank's process has ended while active */
};

static struct channel *root;
static const struct launch *launch;
static const struct local_ranks *locals;
static struct rank_slot *slots;
static struct event *listening; /* where ranks connect */

static int rank_of(const struct rank_slot *slot)
{
    return locals->ranks[slot - slots];
}

/* Tells those who wait that the rank has no card, unless it has published one. */
static void put_empty_card(const struct rank_slot *slot, int round)
{
    card_table_put(&known_cards, &(struct control_message){CONTROL_CARD, .rank = rank_of(slot), .value = round});
}

void links_want_card(const struct control_message *request, card_delivery *deliver, void *waiter)
{
    if (!card_table_want(&known_cards, request, deliver, waiter))
        return;
    int local_rank = local_ranks_find(locals, request->rank);
    struct rank_slot *slot = local_rank < 0 ? NULL : &slots[local_rank];
    if (!slot) {
        channel_send(root, *request);
    } else if (slot->retired) {
        put_empty_card(slot, request->value);
    } else {
        slot->wanted = reallocate(slot->wanted, (size_t)slot->wanted_count + 1, sizeof *slot->wanted);
        slot->wanted[slot->wanted_count++] = request->value;
    }
}

static void deliver_to_rank(void *waiter, const struct control_message *message)
{
    const struct rank_slot *slot = waiter;
    if (slot->holder && slot->holder->answers && slot->round == message->value)
        control_put(bufferevent_get_output(slot->holder->answers), message);
}

static void on_vanished(int descriptor UNUSED, short what UNUSED, void *argument)
{
    const struct rank_slot *slot = argument;
    backtrace_choose(rank_of(slot));
    channel_send(root, (struct control_message){CONTROL_VANISHED, rank_of(slot), .value = slot->vanished_round});
}

static void on_program_gone(struct rank_slot *slot)
{
    trace_rings_finish((int)(slot - slots));
    bool is_under_script = slot->pid != ranks_pid((int)(slot - slots));
    slot->vanished = slot->active && is_under_script;
    slot->vanished_round = slot->round;
    if (slot->vanished && launch->is_fault_tolerant && slot->pid > 0)
        kill(slot->pid, SIGKILL); /* It may only have closed its link. */
    if (slot->vanished)
        loop_call_after(launch->is_fault_tolerant ? SURVIVORS_GRACE_MS : slot->grace_ms, on_vanished, slot);
    else if (launch->is_fault_tolerant && is_under_script)
        on_vanished(-1, 0, slot);
    slot->active = slot->is_away = false;
    put_empty_card(slot, slot->round);
}

static void close_link(struct rank_link *link)
{
    struct rank_slot *slot = link->slot;
    if (slot) {
        slot->holder = NULL;
        slot->is_away = checkpoint_is_leaving((int)(slot - slots));
        if (!slot->is_away)
            on_program_gone(slot);
    }
    news_unsubscribe(link->answers);
    if (link->answers)
        bufferevent_free(link->answers);
    int descriptor = event_get_fd(link->readable);
    event_free(link->readable);
    close(descriptor);
    if (link->spawned.number)
        spawned_job_on_end(&link->spawned);
    free(link);
}

static void answer(struct rank_link *link, struct control_message message, int descriptor)
{
    if (!link_send(event_get_fd(link->readable), message, descriptor) && errno != EPIPE && errno != ECONNRESET)
        die("cannot answer a rank: %s", reason_of(errno));
}

static void on_connection(int listener, short what, void *argument);

/* It fails for all but the first rank of a namespace. */
static void listen_for_restored_scripts(pid_t rank)
{
    char name[sizeof(struct sockaddr_un)];
    int listener = link_name_of_namespace(rank, name) ? local_listen(name, SOCK_SEQPACKET | SOCK_NONBLOCK) : -1;
    if (listener >= 0)
        loop_watch(listener, EV_READ, on_connection, NULL);
}

static void welcome(struct rank_link *link, struct rank_slot *slot)
{
    link->slot = slot;
    slot->holder = link;
    int local_rank = (int)(slot - slots);
    slot->pid = link->pid;
    if (link->pid != ranks_pid(local_rank))
        slot->grace_ms = links_is_traced(local_rank) ? DEBUGGER_GRACE_MS : SCRIPT_GRACE_MS;
    if (launch->restored && slot->round == 0)
        listen_for_restored_scripts(link->pid);
    int segment, bits = launch->is_fault_tolerant ? WELCOME_FAULT_TOLERANT : 0;
    if (slot->is_away || checkpoint_is_possible())
        bits |= WELCOME_SAVABLE;
    if (launch->is_traced)
        bits |= WELCOME_TRACED;
    if (launch->has_page)
        bits |= WELCOME_DETAILED;
    struct blob blob = rounds_describe(++slot->round, local_rank, &segment);
    answer(link, (struct control_message){CONTROL_WELCOME, .value = bits, blob.bytes, .length = blob.length}, segment);
    free(blob.bytes);
    rounds_join(slot->round);
    if (slot->is_away)
        rounds_tell_rejoin(root, rank_of(slot), slot->round);
    slot->active = slot->is_away;
    slot->is_away = slot->has_finalized = false;
}

static bool read_link(struct rank_link *link);

static void drain(const struct rank_slot *slot)
{
    while (slot->holder && read_link(slot->holder))
        continue;
}

void links_await_rejoin(int local_rank)
{
    struct rank_slot *slot = &slots[local_rank];
    drain(slot);
    if (slot->holder) /* A fork keeps it open. */
        close_link(slot->holder);
    slot->is_away = true;
}

void links_give_up_on(int local_rank, bool has_parked)
{
    struct rank_slot *slot = &slots[local_rank];
    if (slot->is_away && has_parked) { /* It dies in the round that the others go on in, and its script comes after. */
        rounds_join(++slot->round);
        rounds_tell_rejoin(root, rank_of(slot), slot->round);
    }
    if (slot->is_away)
        on_program_gone(slot);
}

void links_leave_out(int local_rank, int round)
{
    struct rank_slot *slot = &slots[local_rank];
    if (slot->round < round && slot->holder)
        close_link(slot->holder);
    if (slot->round < round)
        rounds_tell_missed(root, rank_of(slot), ++slot->round);
    else if (slot->round == round && slot->holder && slot->pid > 0)
        kill(slot->pid, SIGKILL); /* The script's next program has come too soon, and would be taken for the dead. */
    put_empty_card(slot, round);
}

struct link_state links_state(int local_rank)
{
    const struct rank_slot *slot = &slots[local_rank];
    return (struct link_state){slot->round, slot->is_claimed, slot->has_finalized, slot->pid != ranks_pid(local_rank),
                               slot->is_away};
}

static bool is_occupied(struct rank_slot *slot, pid_t caller)
{
    drain(slot);
    checkpoint_look_after((int)(slot - slots));
    /* A fork of the last program may keep its link open. */
    if (slot->holder && kill(slot->holder->pid, 0) != 0 && errno == ESRCH)
        close_link(slot->holder);
    return slot->holder || slot->is_claimed || (slot->is_away && slot->pid && slot->pid != caller);
}

int links_claim(int local_rank, const char *protocol)
{
    struct rank_slot *slot = &slots[local_rank];
    if (is_occupied(slot, 0))
        return 0;
    slot->is_claimed = true;
    channel_send(root, (struct control_message){CONTROL_ACTIVE, rank_of(slot), ++slot->round, protocol,
                                                .length = strlen(protocol)});
    return slot->round;
}

void links_release(int local_rank, bool has_finalized)
{
    struct rank_slot *slot = &slots[local_rank];
    slot->is_claimed = false;
    slot->vanished_round = slot->round;
    if (has_finalized)
        channel_send(root, (struct control_message){CONTROL_ACTIVE, .rank = rank_of(slot)});
    else
        loop_call_after(SCRIPT_GRACE_MS, on_vanished, slot);
}

void links_answer_name(const struct control_message *message)
{
    int local_rank = local_ranks_find(locals, message->rank);
    if (local_rank >= 0 && slots[local_rank].holder)
        answer(slots[local_rank].holder, *message, -1);
}

static void take_socket(struct rank_link *link, int descriptor)
{
    if (link->answers || descriptor < 0)
        return;
    link->answers = bufferevent_socket_new(loop, descriptor, BEV_OPT_CLOSE_ON_FREE);
    if (launch->is_fault_tolerant)
        news_subscribe(link->answers, link->spawned.number);
}

static void answer_clock(struct rank_link *link)
{
    struct clock_reading reading = clock_reading_take(root_clock_offset());
    struct blob blob = serialize(pass_clock_reading, &reading);
    answer(link, (struct control_message){CONTROL_CLOCK, .bytes = blob.bytes, .length = blob.length}, -1);
    free(blob.bytes);
}

/* The agent fills in the sender's rank and round, and forwards the rest as it is. */
static void on_rank_message(struct rank_link *link, struct control_message message, int descriptor)
{
    struct rank_slot *slot = link->slot;
    if (message.kind != CONTROL_NEEDED && message.kind != CONTROL_CARD_WANTED)
        message.rank = rank_of(slot);
    if (message.rank < 0 || message.rank >= launch->map.size)
        return;
    message.host = map_host_of(&launch->map, message.rank);
    enum control_kind kind = message.kind;
    if (kind == CONTROL_ACTIVE) {
        slot->active = message.value;
        slot->has_finalized = !message.value;
    }
    if (kind != CONTROL_ABORT && kind != CONTROL_NAME)
        message.value = kind == CONTROL_ACTIVE && !slot->active ? 0 : slot->round;
    if (kind == CONTROL_MAP)
        answer(link, (struct control_message){CONTROL_MAP, .value = launch->map.stripe_count}, rounds_map_file());
    else if (kind == CONTROL_TRACE_FILE)
        answer(link, message, trace_rings_join((int)(slot - slots)));
    else if (kind == CONTROL_TRACE_DRAIN)
        trace_rings_drain();
    else if (kind == CONTROL_CLOCK_WANTED)
        answer_clock(link);
    else if (kind == CONTROL_STACK_FRAME)
        backtrace_add(&message);
    else if (kind == CONTROL_FINDING)
        finding_lines_add(root, launch, &message);
    else if (kind == CONTROL_SOCKET)
        take_socket(link, descriptor);
    else if (kind == CONTROL_CHECKPOINT_SOCKET)
        checkpoint_take_socket((int)(slot - slots), descriptor);
    else if (kind == CONTROL_CARD && message.length <= CARD_BYTES_LIMIT)
        card_table_put(&known_cards, &message);
    else if (kind == CONTROL_CARD_WANTED && !message.length)
        links_want_card(&message, deliver_to_rank, slot);
    else if (kind == CONTROL_NAME || kind == CONTROL_CONDEMNED ||
             (kind >= CONTROL_ACTIVE && kind <= CONTROL_RANK_PROFILE))
        channel_send(root, message);
}

static void welcome_spawned_job(struct rank_link *link, int parent_rank)
{
    link->spawned =
        (struct spawned_root){.parent_rank = parent_rank, .socket = event_get_fd(link->readable), .pid = link->pid};
    spawned_job_welcome(&link->spawned);
}

static _Noreturn void refuse_version(const struct rank_link *link, const char *version)
{
    die("process %d has loaded another version of Tutti's library (%s) than this mpiexec's, " WIRE_VERSION_TEXT
        "; use the mpiexec that came with that library, or --set redirect=always. A statically linked program must be "
        "linked again",
        link->pid, version);
}

/* The first message says whether a rank, a rank's child or a spawned job's root has connected. */
static void on_first_message(struct rank_link *link, const struct control_message *message)
{
    if (message->kind != CONTROL_ABORT && message->value != WIRE_VERSION)
        refuse_version(link, format_text("protocol %d", message->value));
    int local_rank = local_ranks_find(locals, message->rank);
    if (local_rank < 0)
        die("process %d says that it is rank %d, which is not on this host; " LINK_VARIABLE " must not be changed",
            link->pid, message->rank);
    if (message->kind == CONTROL_SPAWNED)
        welcome_spawned_job(link, message->rank);
    else if (launch->is_fault_tolerant && slots[local_rank].retired && link->pid > 0)
        kill(link->pid, SIGKILL); /* The others are told that the rank has ended. */
    else if (is_occupied(&slots[local_rank], link->pid))
        answer(link, (struct control_message){.kind = CONTROL_OCCUPIED}, -1);
    else if (message->kind == CONTROL_ABORT)
        channel_send(root, *message);
    else
        welcome(link, &slots[local_rank]);
}

static void on_message(struct rank_link *link, const struct control_message *message, int descriptor)
{
    if (link->slot)
        on_rank_message(link, *message, descriptor);
    else if (!link->spawned.number)
        on_first_message(link, message);
    else if (message->kind == CONTROL_SOCKET)
        take_socket(link, descriptor);
    else
        spawned_job_on_message(&link->spawned, message, descriptor);
}

/* False if there was nothing to read. */
static bool read_link(struct rank_link *link)
{
    struct control_buffer buffer;
    int descriptor;
    if (link_receive(event_get_fd(link->readable), &buffer, &descriptor))
        on_message(link, &buffer.message, descriptor);
    else if (errno == EAGAIN)
        return false;
    else if (errno == EMFILE)
        or_die(-1, "take a descriptor from a rank");
    else if (errno == EPROTO)
        refuse_version(link, "an unknown protocol");
    else
        close_link(link);
    return true;
}

void links_drain(void)
{
    for (int i = 0; i < locals->count; i++)
        drain(&slots[i]);
}

pid_t links_pid(int local_rank)
{
    const struct rank_slot *slot = &slots[local_rank];
    return slot->holder || (slot->is_away && slot->pid) ? slot->pid : ranks_pid(local_rank);
}

bool links_is_rank(pid_t pid)
{
    for (int i = 0; i < locals->count; i++)
        if (links_pid(i) == pid || ranks_pid(i) == pid)
            return true;
    return false;
}

bool links_is_traced(int local_rank)
{
    return links_pid(local_rank) > 0 && process_status(links_pid(local_rank), "TracerPid:") > 0;
}

bool links_have_traced_rank(void)
{
    for (int i = 0; i < locals->count; i++)
        if (links_is_traced(i))
            return true;
    return false;
}

void links_retire(int local_rank, bool has_succeeded)
{
    struct rank_slot *slot = &slots[local_rank];
    drain(slot);
    checkpoint_on_end(local_rank);
    /* A program that outlives its script must not write on once the others take it for dead. */
    if (launch->is_fault_tolerant && slot->holder && slot->holder->pid > 0 &&
        slot->holder->pid != ranks_pid(local_rank) && kill(slot->holder->pid, SIGKILL) == 0)
        poll(&(struct pollfd){.fd = event_get_fd(slot->holder->readable)}, 1, DEBUGGER_GRACE_MS);
    trace_rings_finish(local_rank);
    if (slot->vanished && has_succeeded) /* as gdb does after a crash, so its status would only mislead */
        on_vanished(-1, 0, slot);
    slot->retired = true;
    for (int i = 0; i < slot->wanted_count; i++)
        put_empty_card(slot, slot->wanted[i]);
}

void links_hold(bool holds)
{
    if (holds)
        event_del(listening);
    else
        event_add(listening, NULL);
}

static void on_packet(int descriptor UNUSED, short what UNUSED, void *link)
{
    read_link(link);
}

static void on_connection(int listener, short what UNUSED, void *argument UNUSED)
{
    int descriptor = local_accept(listener, SOCK_NONBLOCK);
    if (descriptor < 0 && (errno == EAGAIN || errno == ECONNABORTED || errno == EACCES))
        return;
    pid_t pid = local_peer(or_die(descriptor, "let a rank join"));
    struct rank_link *link = allocate(1, sizeof *link);
    *link = (struct rank_link){.readable = loop_watch(descriptor, EV_READ, on_packet, link), .pid = pid};
    read_link(link);
}

const char *links_open(struct channel *channel, const struct launch *request, const struct local_ranks *ranks)
{
    root = channel;
    launch = request;
    locals = ranks;
    slots = allocate_zeroed((size_t)ranks->count, sizeof *slots);
    rounds_open(launch, locals);
    root_clock_open(root, launch);
    trace_rings_open(root, launch, locals);

    /* Any user can list these names, so this one says nothing about the job's id. */
    struct job_id random = job_id_draw();
    char *name = format_text("tutti-%016" PRIx64 "%016" PRIx64, random.high, random.low);
    int listener = or_die(local_listen(name, SOCK_SEQPACKET | SOCK_NONBLOCK), "make the agent's socket");
    listening = loop_watch(listener, EV_READ, on_connection, NULL);
    return name;
}
