/* The agent of a host, as the root and its ranks speak to it. A piece on line 0 is a message; on another, it is a
 * packet from that process, or with no kind of packet the end of it. An empty launch stands for the plain one. */
#include "launcher/agent/agent.h"
#include "base/memory.h"
#include "base/source_line.h"
#include "fuzz/tree.h"
#include "job/link.h"
#include "launcher/agent/checkpoint_parts.h"
#include "launcher/agent/ranks.h"

#include <unistd.h>

enum { LINES = 4, HANG_UP = 99, LAST_TURNS = 3 };

static int lines[LINES], rank_count, started;
static const char *socket_name;
static bool are_killed;

MOCK(setup_make);
struct setup __wrap_setup_make(const struct launch *launch UNUSED, const struct plan_program *program,
                               char **variables UNUSED)
{
    return (struct setup){"x", "/x", program->command, NULL, NULL, -1};
}

MOCK(ranks_prepare);
char **__wrap_ranks_prepare(const struct launch *launch, const struct local_ranks *ranks, const char *link_name)
{
    socket_name = link_name;
    rank_count = ranks->count;
    return __real_ranks_prepare(launch, ranks, link_name);
}

MOCK(ranks_start);
int __wrap_ranks_start(const struct setup *setup UNUSED, const int streams[3] UNUSED,
                       const struct cpu_mask *share UNUSED)
{
    REQUIRE(++started <= rank_count);
    return 0;
}

MOCK(ranks_reap);
bool __wrap_ranks_reap(void (*ended)(int local_rank, int wait_status), void (*other_ended)(pid_t, int) UNUSED)
{
    for (int rank = 0; are_killed && started; rank++, started--)
        ended(rank, 0);
    return false;
}

MOCK(ranks_signal);
void __wrap_ranks_signal(int signal UNUSED)
{
    are_killed = true;
}

MOCK(source_lines_find);
void __wrap_source_lines_find(const char *program, const uint64_t *offsets, int count, source_line_receiver *receive,
                              void *argument)
{
    __real_source_lines_find(socket_name ? "" : program, offsets, count, receive, argument); /* not a rank's choice */
}

/* The root would choose the folder. */
MOCK(parts_start);
void __wrap_parts_start(const struct control_message *message)
{
    say("step %d", message->value);
}

MOCK(ranks_kill);
bool __wrap_ranks_kill(void)
{
    return false;
}

static void send_packet(int *line, struct frame_start start, struct bytes piece)
{
    struct control_message packet = {start.kind, start.rank, start.value, piece.start, .length = piece.length};
    int ends[2] = {-1, -1};
    if (!*line)
        *line = call_own_socket(socket_name, SOCK_SEQPACKET | SOCK_NONBLOCK);
    for (struct control_buffer answer; link_receive(*line, &answer, NULL);)
        say("answer %u", answer.message.kind);
    if (start.host)
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (start.kind != HANG_UP) {
        link_send(*line, packet, ends[0]);
    } else {
        close(*line);
        *line = 0;
    }
}

static void speak(void)
{
    static int turns;
    struct bytes piece;
    struct frame_start start;
    if (!next_piece(&piece) || !piece.length) {
        if (++turns <= LAST_TURNS)
            return;
        say("%d running", started);
        end_input();
    }
    take(&piece, &start, sizeof start);
    struct launch launch = plain_launch();
    if (start.line % LINES == 0)
        send_frame(lines[0], start, start.kind == CONTROL_LAUNCH && !piece.length ? encode_launch(&launch) : piece);
    else if (socket_name)
        send_packet(&lines[start.line % LINES], start, piece);
}

static void feed(void)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    send_greeting(lines[0] = ends[1]);
    mocks.when_idle = speak;
    agent_run(ends[0], dup(ends[0]), false);
}

static void order(enum control_kind kind, int rank, int value, const char *text)
{
    put_tree_frame((struct frame_start){kind, .rank = rank, .value = value}, text, strlen(text));
}

static void ask(uint8_t line, int kind, int value, bool has_descriptor)
{
    put_tree_frame((struct frame_start){(uint8_t)kind, line, has_descriptor, 1, value}, "text", 4);
}

static void start_job(void)
{
    order(CONTROL_LAUNCH, 0, 0, ""), order(CONTROL_START, 0, 0, "");
}

static void launch_sample(struct launch launch, const char *outcome)
{
    struct bytes bytes = encode_launch(&launch);
    put_tree_frame((struct frame_start){.kind = CONTROL_LAUNCH}, bytes.start, bytes.length),
        order(CONTROL_START, 0, 0, ""), sample(outcome);
}

static void samples(void)
{
    start_job(), ask(1, CONTROL_JOIN, WIRE_VERSION, false), ask(1, CONTROL_SOCKET, 0, true),
        ask(1, CONTROL_ACTIVE, 1, false);
    ask(1, CONTROL_MAP, 0, false), ask(1, CONTROL_CARD, 0, false),
        put_tree_frame((struct frame_start){CONTROL_CARD_WANTED, .line = 1, .rank = 2}, "", 0);
    order(CONTROL_CARD, 2, 1, "card"), ask(1, CONTROL_NAME, 0, false), order(CONTROL_NAME_ANSWER, 1, 1, "port");
    ask(1, CONTROL_WAIT_REPORT, 0, false), ask(2, CONTROL_JOIN, WIRE_VERSION, false),
        ask(3, CONTROL_SPAWNED, WIRE_VERSION, false);
    order(CONTROL_SWEEP, 0, 0, ""), order(CONTROL_CENSUS, 0, 0, ""), order(CONTROL_INPUT, 0, 0, "in");
    order(CONTROL_OUTPUT_TAKEN, 0, 5, ""), ask(1, CONTROL_ABORT, 3, false), ask(1, HANG_UP, 0, false),
        sample("2 running");
    start_job(), order(CONTROL_SIGNAL, 0, 2, ""), order(CONTROL_KILL, 0, 0, ""), sample("0 running");
    start_job(), ask(1, CONTROL_JOIN, WIRE_VERSION, false);
    struct blob frame = serialize(pass_stack_frame, &(struct stack_frame){.depth = 3, .file = "x"});
    put_tree_frame((struct frame_start){CONTROL_STACK_FRAME, .line = 1}, frame.bytes, frame.length), free(frame.bytes);
    sample("2 running");
    launch_sample(plain_launch(), "2 running");
    start_job(), ask(1, CONTROL_JOIN, WIRE_VERSION, false), ask(1, CONTROL_CHECKPOINT_SOCKET, 0, true);
    order(CONTROL_SAVE_ORDER, 0, SAVE_CHECK, ""), order(CONTROL_SAVE_ORDER, 0, SAVE_PREPARE, "folder");
    order(CONTROL_SAVE_ORDER, 0, SAVE_HOLD, ""), order(CONTROL_SAVE_ORDER, 0, SAVE_CALL_OFF, ""), sample("step 1");
    start_job(), ask(1, CONTROL_JOIN, WIRE_VERSION, false);
    put_tree_frame((struct frame_start){CONTROL_JOIN, .line = 2, .rank = 4}, "", 0),
        sample("(protocol 0) than this mpiexec's, " WIRE_VERSION_TEXT);

    order(CONTROL_SWEEP, 0, 0, ""), sample("out of turn");
    start_job(), order(CONTROL_START, 0, 0, ""), sample("out of turn");
    start_job(), order(CONTROL_LAUNCH, 0, 0, ""), sample("out of turn");
    start_job(), order(CONTROL_CARD_WANTED, 1, INT32_MAX, ""), order(CONTROL_SIGNAL, 0, 2, ""),
        order(CONTROL_KILL, 0, 0, "");
    sample("0 running");
    struct launch launch = plain_launch();
    launch.map.size = 9,
    launch.programs = &(struct plan_program){launch.environment, "", 9, .assignments = launch.environment};
    launch.program_count = 1, launch_sample(launch, "damaged");
    launch = plain_launch(), launch.mpiexec = NULL, launch_sample(launch, "damaged");
}

FUZZ_TARGET(agent, feed, samples, .forks = true)
