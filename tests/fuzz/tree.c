/* The bytes between the nodes of the tree: greetings and messages, and the description of a job. */
#include "fuzz/tree.h"

#include "base/memory.h"
#include "unit/launch_free.h"

#include <event2/buffer.h>
#include <limits.h>

static struct bytes flatten(struct evbuffer *buffer)
{
    struct bytes bytes = {.length = evbuffer_get_length(buffer)};
    bytes.start = duplicate(evbuffer_pullup(buffer, -1), bytes.length, 1);
    evbuffer_free(buffer);
    return bytes;
}

void send_frame(int socket, struct frame_start start, struct bytes piece)
{
    struct evbuffer *buffer = evbuffer_new();
    control_put(buffer,
                &(struct control_message){start.kind, start.rank, start.value, piece.start, piece.length, start.host});
    send_piece(socket, flatten(buffer));
}

void send_greeting(int socket)
{
    struct evbuffer *buffer = evbuffer_new();
    greeting_put(buffer);
    send_piece(socket, flatten(buffer));
}

void put_tree_frame(struct frame_start start, const void *bytes, size_t length)
{
    put(&start, sizeof start), put(bytes, length), cut();
}

void put_tree_object(struct frame_start start, pass_function *pass, const void *object)
{
    put(&start, sizeof start), put_object(pass, object), cut();
}

/* Each piece is one read. */
static void feed_frames(void)
{
    struct evbuffer *input = evbuffer_new();
    enum parse_result result = PARSE_MORE;
    bool is_greeted = false;
    int messages = 0;
    for (struct bytes piece; result != PARSE_WRONG && next_piece(&piece);) {
        evbuffer_add(input, piece.start, piece.length);
        is_greeted = is_greeted || (result = greeting_take(input)) == PARSE_DONE;
        REQUIRE(is_greeted || result == PARSE_WRONG || evbuffer_get_length(input) < 64);
        for (struct control_message message; is_greeted && (result = control_peek(input, &message)) == PARSE_DONE;
             messages++) {
            REQUIRE(message.kind <= CONTROL_DONE && message.length < evbuffer_get_length(input));
            control_drop(input, &message);
        }
    }
    char *version = result == PARSE_WRONG && !is_greeted ? greeting_version(input) : NULL;
    say("%d messages%s%s", messages, result == PARSE_WRONG ? ", then wrong " : "", version ? version : "");
    free(version);
    evbuffer_free(input);
}

static void frames_samples(void)
{
    struct evbuffer *buffer = evbuffer_new();
    greeting_put(buffer);
    control_put(buffer, &(struct control_message){CONTROL_OUTPUT, .bytes = "line\n", .length = 5});
    struct bytes good = flatten(buffer);
    put_text("You have mail.\n"), put(good.start, 9), cut(), put(good.start + 9, good.length - 9), sample("1 messages");
    put(good.start, good.length), put((int32_t[]){0, 0, 0, -1, 0}, 20), sample("1 messages, then wrong");
    put_text("\001tutti 9.9 protocol 0\n"), sample("wrong 9.9 protocol 0");
}

FUZZ_TARGET(tree_frames, feed_frames, frames_samples)

struct launch plain_launch(void)
{
    static char *command[] = {"x", "y", NULL}, *variables[] = {"A=1", NULL}, *cpus[] = {"", "0", NULL};
    static struct plan_program programs[] = {{command, "", 2, .assignments = variables},
                                             {command, "/", 4, command, .assignments = variables}};
    static struct launch_host hosts[] = {
        {.login.name = "a"}, {{"b", "me", 22, .rank_count = 2}, .cpus = cpus}, {.login.name = "c"}};
    static struct stripe stripe = {0, 0, 3, 1};
    return (struct launch){.map = {&stripe, 1, 6},
                           .host_count = 3,
                           .universe_size = 6,
                           .input_rank = 1,
                           .binding = {.cpu_set = ""},
                           .environment = variables,
                           .programs = programs,
                           .program_count = 2,
                           .root_host = "r",
                           .remote_command = "ssh",
                           .mpiexec = "mpiexec",
                           .fan_out = 2,
                           .end_host = 3,
                           .hosts = hosts};
}

struct bytes encode_launch(const struct launch *launch)
{
    struct blob blob = launch_encode(launch, 1, 2);
    return (struct bytes){blob.bytes, blob.length};
}

static void feed_launch(void)
{
    struct bytes piece;
    struct launch launch;
    next_piece(&piece);
    if (launch_decode(piece.start, piece.length, &launch)) {
        for (int64_t rank = 0; rank < launch.map.size; rank += 1 + rank / 4) {
            REQUIRE((unsigned)map_host_of(&launch.map, (int)rank) < (unsigned)launch.host_count);
            REQUIRE(launch.programs[launch_program_of(&launch, (int)rank)].command[0]);
        }
        REQUIRE(launch.end_host <= launch.host_count && launch.input_rank < launch.map.size);
        say("%d ranks", launch.map.size);
    } else {
        say("no launch");
    }
    launch_free(&launch);
}

static void launch_sample(struct launch launch, const char *outcome)
{
    struct bytes bytes = encode_launch(&launch);
    put(bytes.start, bytes.length), sample(outcome);
    free(bytes.start);
}

static void launch_samples(void)
{
    struct launch launch = plain_launch();
    launch_sample(launch, "6 ranks");
    launch.map.size = INT_MAX, launch_sample(launch, "no launch");
    launch = plain_launch(), launch.map.stripes = &(struct stripe){0, 1, 3, 1}, launch_sample(launch, "no launch");
    launch = plain_launch(), launch.map.stripes = &(struct stripe){4, 0, 3, 1}, launch_sample(launch, "no launch");
    launch = plain_launch(), launch.binding.bind_to = LEVEL_COUNT, launch_sample(launch, "no launch");
    launch = plain_launch(), launch.input_rank = 6, launch_sample(launch, "no launch");
}

FUZZ_TARGET(launch, feed_launch, launch_samples)
