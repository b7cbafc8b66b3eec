/* The root of a job, as three agents speak to it. */
#include "launcher/root/root.h"
#include "base/profile.h"
#include "base/settings.h"
#include "fuzz/tree.h"
#include "job/details.h"
#include "job/finding_wire.h"
#include "job/link.h"
#include "job/notice.h"
#include "job/wait_report.h"
#include "launcher/agent/usage.h"
#include "launcher/plan/options.h"
#include "launcher/plan/planner.h"
#include "launcher/plan/spawn_context.h"
#include "launcher/root/checkpoint_server.h"
#include "launcher/root/console.h"
#include "launcher/wire/slot_route.h"
#include "names/name_store.h"

#include <sys/socket.h>
#include <unistd.h>

enum { HOSTS = 3, RANKS = 4, LINES = 16, LAST_TURNS = 3 };

static int lines[LINES], line_count;
static bool is_root;

/* Each branch gets a socket in place of its pipes. */
MOCK(channel_open);
void __wrap_channel_open(struct channel *channel, int input, int output)
{
    int ends[2];
    if (is_root && line_count < LINES) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[0], input) > 0 &&
                dup2(ends[0], output) > 0);
        send_greeting(lines[line_count++] = ends[1]);
    }
    __real_channel_open(channel, input, output);
}

/* Standard error is the fuzzer's. */
MOCK(console_write);
void __wrap_console_write(const struct control_message *message)
{
    struct control_message shown = *message;
    shown.value = STDOUT_FILENO;
    say("%.*s", (int)message->length, message->length ? message->bytes : "");
    __real_console_write(&shown);
}

MOCK(slot_route_join);
struct blob __wrap_slot_route_join(const char *route, struct blob payload)
{
    if (payload.length == sizeof "0") /* no offer, but the number of a lost host */
        return __real_slot_route_join(route, payload);
    struct spawn_context context = {0};
    REQUIRE(deserialize(pass_spawn_context, &context, payload.bytes, payload.length));
    say("%s finds %d on the last of %d hosts", route, context.hosts.items[context.hosts.count - 1]->used,
        context.hosts.count);
    return __real_slot_route_join(route, payload);
}

static void speak(void)
{
    static int turns;
    struct bytes piece;
    struct frame_start start;
    if (next_piece(&piece) && piece.length) {
        take(&piece, &start, sizeof start);
        send_frame(lines[start.line % line_count], start, piece);
    } else if (++turns > LAST_TURNS) {
        end_input();
    }
}

static void run_with(char *setting)
{
    char *arguments[] = {"-l", "-d", "--report=/dev/null", "-H", "a:2,b,c", "--set", setting, "x", NULL};
    struct options options;
    options_parse(arguments, &options);
    settings_load();
    is_root = true;
    mocks.when_idle = speak;
    say("status %d", root_run(planner_make(&options)));
}

static void feed(void)
{
    run_with("fan_out=2");
}

static void tell(enum control_kind kind, int rank, int value, const void *bytes, size_t length)
{
    put_tree_frame((struct frame_start){kind, .rank = rank, .value = value}, bytes, length);
}

static void tell_of_hosts(enum control_kind kind)
{
    for (int host = 0; host < HOSTS; host++)
        put_tree_frame((struct frame_start){kind, host == 2, .host = (int16_t)host}, "", 0);
}

static void deadlock_sample(int64_t waited_ms)
{
    struct wait_report wait_report = {WAIT_ASLEEP, .is_certain = true, .waited_ms = waited_ms, .call = "MPI_Recv",
                                      .subject = "for"};
    tell_of_hosts(CONTROL_READY);
    for (int rank = 0; rank < RANKS; rank++) {
        wait_report.peer = (rank + 1) % RANKS;
        put_tree_object((struct frame_start){CONTROL_WAIT_REPORT, .rank = rank, .value = 1}, pass_wait_report,
                        &wait_report);
    }
    tell_of_hosts(CONTROL_SWEPT), tell_of_hosts(CONTROL_DONE), sample("The cycle: 0 -> 1");
}

static void finding_sample(void)
{
    tell_of_hosts(CONTROL_READY);
    for (int rank = 0; rank < 2; rank++)
        put_tree_object((struct frame_start){CONTROL_FINDING, .rank = rank}, pass_sent_finding,
                        &(struct sent_finding){FINDING_LEAK, 1, .sentence = "x",
                                               .calls = {{"MPI_X", rank, "", .place = " at x.c:1"}}});
    tell_of_hosts(CONTROL_DONE), sample("ranks 0-1: MPI_X at x.c:1");
}

static void report_sample(int64_t time)
{
    tell_of_hosts(CONTROL_READY);
    for (int rank = 0; rank < 2; rank++) {
        put_tree_object((struct frame_start){CONTROL_RANK_PROFILE, .rank = rank, .value = 0}, pass_rank_profile,
                        &(struct rank_profile){time, 5, {9}});
        put_tree_object((struct frame_start){CONTROL_CALL_PROFILE, .rank = rank, .value = 0}, pass_call_profile,
                        &(struct call_profile){1, time, 5, 0, "MPI_X", ""});
        put_tree_object((struct frame_start){CONTROL_DETAILS, .rank = rank, .value = 0}, pass_details,
                        &(struct details){&(struct site_detail){1, CLASS_WAIT, 1, time, 5, 0, "MPI_X", "", "world"},
                                          (struct tally[]){{TALLY_SENT, 0, 1, 1, time}, {TALLY_LATE, 1, 1, 1, time}},
                                          &(struct meeting){7, rank, time, time, 1, 2, MEETING_ARRIVES | MEETING_WAITS},
                                          1, 2, 1});
    }
    tell_of_hosts(CONTROL_DONE), sample("MPI_X");
}

static void tell_ledger(enum slot_verb verb, const char *route, struct blob payload)
{
    struct blob all = __real_slot_route_join(route, payload);
    tell(CONTROL_SLOTS, 0, verb, all.bytes, all.length);
    free(all.bytes);
}

/* A nested job takes three slots on a further host, and then `verb` is about `route`. */
static void ledger_sample(enum slot_verb verb, const char *route, const char *outcome)
{
    struct blob zero = {"0", 2},
                taken = serialize(pass_hosts,
                                  &(struct hosts){&(struct host *){&(struct host){"z", .used = 3}}, .count = 1});
    tell_of_hosts(CONTROL_READY), tell_ledger(SLOTS_WANTED, "0.1/0.1/", zero),
        tell_ledger(SLOTS_TAKEN, "0.1/0.1/", taken);
    tell_ledger(verb, route, zero), tell_ledger(SLOTS_WANTED, "3.1/", zero), sample(outcome);
    free(taken.bytes);
}

static void samples(void)
{
    ledger_sample(SLOT_FREED, "0.1/0.1/", "3.1/ finds 2 on the last of 4 hosts");
    ledger_sample(SLOTS_ENDED, "0.1/", "3.1/ finds 1 on the last of 3 hosts");
    ledger_sample(SLOTS_ENDED, "0.11/", "3.1/ finds 3 on the last of 4 hosts");
    tell_of_hosts(CONTROL_READY), tell(CONTROL_PROCESSES, 0, 0, "\2x\0\2\2\16", 6), tell(CONTROL_ACTIVE, 1, 1, "", 0);
    tell(CONTROL_OUTPUT, 1, 1, "line\n", 5), tell(CONTROL_NAME, 1, NAME_PUBLISH, "n\0p", 3),
        tell(CONTROL_NAME, 1, 2, "n", 1);
    tell(CONTROL_CARD_WANTED, 3, 1, "", 0), tell(CONTROL_CARD, 3, 1, "card", 4), tell(CONTROL_INPUT_TAKEN, 0, 0, "", 0);
    put_tree_object((struct frame_start){CONTROL_USAGE, .rank = 0, .value = 0}, pass_usage, &(struct usage){0}),
        tell(CONTROL_EXITED, 1, 3, "", 0);
    tell_of_hosts(CONTROL_DONE), sample("rank 1 on a exited with status 3 without");
    tell(CONTROL_FAILED, 0, 127, "no program", 10), sample("on a: no program");
    put_tree_frame((struct frame_start){CONTROL_UNREACHED, 0, 1, .value = 2}, "why", 3), sample("trying b from here");
    deadlock_sample(500);
    finding_sample();
    report_sample(1000);

    deadlock_sample(INT64_MAX);
    report_sample(INT64_MAX);
    put_tree_frame((struct frame_start){CONTROL_UNREACHED, 0, 1, .value = 99}, "", 0);
    put_tree_frame((struct frame_start){CONTROL_UNREACHED, 0, -1, .value = 0}, "", 0);
    tell(CONTROL_FAILED, 0, 1, "goes on", 7), sample("goes on");
    tell(CONTROL_SIGNALED, 0, INT32_MAX, "", 0), sample("no control message");
    tell(CONTROL_CARD, 0, INT32_MIN, "", 0), tell(CONTROL_CARD, 0, 1, "", 0), sample("no control message");
    tell(CONTROL_CARD, 0, 1, (char[1000]){0}, 1000), sample("no control message");
}

FUZZ_TARGET(root, feed, samples, .forks = true)

/* With no relay, for whose hosts the root would listen. */
static void feed_tolerant(void)
{
    run_with("fault_tolerance=true");
}

static void tell_from_each(enum control_kind kind)
{
    for (int host = 0; host < HOSTS; host++)
        put_tree_frame((struct frame_start){kind, (uint8_t)host, .host = (int16_t)host}, "", 0);
}

static void tell_notice(enum control_kind kind, int value, int rank)
{
    struct notice_room room;
    struct control_message message = notice_encode(kind, notice_of((struct identity){{1, 2}, rank}, "why"), &room);
    tell(kind, 0, value, message.bytes, message.length);
}

static void tolerant_samples(void)
{
    tell_from_each(CONTROL_READY), tell(CONTROL_ACTIVE, 1, 1, "", 0), tell(CONTROL_SIGNALED, 1, 9, "", 0);
    tell_notice(CONTROL_WILL, 1, EVERY_RANK), tell_notice(CONTROL_DEATH, 0, 3), tell(CONTROL_WILL, 0, 1, "", 0);
    tell_notice(CONTROL_CONDEMNED, 0, 0), tell_notice(CONTROL_CONDEMNED, 0, EVERY_RANK);
    tell_from_each(CONTROL_DONE), sample("no rank has survived");
    tell_from_each(CONTROL_READY), tell(CONTROL_EXITED, 0, 0, "", 0), tell(CONTROL_ACTIVE, 1, INT32_MAX, "", 0);
    tell(CONTROL_WILL, 0, INT32_MIN, "", 0), sample("rank 0 on a exited with status 0 without calling MPI_Init");
}

FUZZ_TARGET(notices, feed_tolerant, tolerant_samples, .forks = true)

/* The packet of `tutti checkpoint`. */
static void feed_call(void)
{
    struct bytes piece;
    next_piece(&piece);
    char *packet = calloc(piece.length + 1, 1);
    size_t length = piece.length;
    take(&piece, packet, length);
    struct save_request request = {0};
    const char *wrong = checkpoint_server_parse(packet, length, &request);
    REQUIRE(request.wait_seconds >= 0 && (!request.folder || *request.folder == '/'));
    if (wrong)
        say("wrong: %s", wrong);
    else
        say("%s %d %d", request.folder ? request.folder : "dry", request.stops, request.wait_seconds);
    free(packet);
}

static void call_samples(void)
{
    put("wait=5\0stop\0replace\0folder=/a b", sizeof "wait=5\0stop\0replace\0folder=/a b"), sample("/a b 1 5");
    put("wait=0", 6), sample("dry 0 0");
    put("folder=here", 11), sample("wrong: folder=here");
    put("stop\0wait=-1", 12), sample("wrong: wait=-1");
}

FUZZ_TARGET(save_call, feed_call, call_samples)
