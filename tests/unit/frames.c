/* The protocol between root and agent, on buffers. */
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"
#include "unit/launch_free.h"

#include <event2/buffer.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { FRAMES = 30 };

static struct control_message numbered(int number)
{
    static const char bytes[] = "some\0bytes\n\001tutti and a few more of them";
    return (struct control_message){
        number % (CONTROL_DONE + 1), number << 20, -number, bytes, (size_t)number, number - 1};
}

static void frames_survive_chatter_and_any_cuts(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= 200; seed++) {
        struct evbuffer *sent = evbuffer_new(), *input = evbuffer_new();
        evbuffer_add_printf(sent, "%.*s", (int)(seed % 30), "Welcome!\nYou have mail.\001tut\001");
        greeting_put(sent);
        for (int i = 0; i < FRAMES; i++) {
            struct control_message message = numbered(i);
            control_put(sent, &message);
        }
        bool greeted = false;
        int received = 0;
        for (uint64_t cut = seed; evbuffer_remove_buffer(sent, input, 1 + (cut = mix64(cut)) % seed) > 0;) {
            greeted = greeted || greeting_take(input) == PARSE_DONE;
            for (struct control_message message; greeted && control_peek(input, &message) == PARSE_DONE;
                 control_drop(input, &message)) {
                struct control_message expected = numbered(received++);
                assert_true(message.kind == expected.kind && message.rank == expected.rank &&
                            message.value == expected.value && message.host == expected.host &&
                            message.length == expected.length);
                assert_memory_equal(message.bytes, expected.bytes, message.length);
            }
        }
        assert_int_equal(received, FRAMES);
        evbuffer_free(sent);
        evbuffer_free(input);
    }
}

static void other_versions_and_noise_are_refused(void **state UNUSED)
{
    struct evbuffer *input = evbuffer_new();
    struct control_message message;
    evbuffer_add_printf(input, "\001tutti 0.0.0 protocol 0\n");
    assert_int_equal(greeting_take(input), PARSE_WRONG);
    assert_int_equal(control_peek(input, &message), PARSE_WRONG);
    evbuffer_free(input);
}

static void a_launch_arrives_whole_or_not_at_all(void **state UNUSED)
{
    struct plan_program programs[] = {
        {(char *[]){"x", "", "\n", NULL}, "/a b", 4, .assignments = (char *[]){"B=2", NULL}},
        {(char *[]){"y", NULL}, "", 5, (char *[]){NULL}, .assignments = (char *[]){NULL}}};
    struct launch_host hosts[] = {{.login = {.name = "a"}},
                                  {{.name = "b", .user = "me", .port = 23}, .cpus = (char *[]){"0-1", NULL}},
                                  {.login = {.name = "c"}}};
    struct launch sent = {.id = {UINT64_MAX, 7},
                          .map = {&(struct stripe){0, 0, 3, 1}, 1, 9},
                          .host_count = 3,
                          .input_rank = PLAN_INPUT_NONE,
                          .binding = {.width = 2, .cpu_set = "1"},
                          .environment = (char *[]){"A=1", NULL},
                          .programs = programs,
                          .program_count = 2,
                          .root_host = "r",
                          .remote_command = "ssh",
                          .mpiexec = "mpiexec",
                          .fan_out = 2,
                          .end_host = 3,
                          .hosts = hosts};
    struct blob blob = launch_encode(&sent, 1, 3);
    size_t whole = blob.length;
    for (size_t length = 0; length <= whole; length++) {
        struct launch got;
        assert_int_equal(launch_decode(blob.bytes, length, &got), length == whole);
        if (length == whole) {
            assert_true(got.id.high == UINT64_MAX && got.id.low == 7);
            assert_true(got.map.size == 9 && map_host_of(&got.map, 5) == 2 && got.binding.width == 2);
            assert_true(got.first_host == 1 && got.end_host == 3 && got.hosts[0].login.port == 23);
            assert_string_equal(got.hosts[0].cpus[0], "0-1");
            assert_string_equal(launch_host(&got, 2)->login.name, "c");
            assert_string_equal(got.programs[0].directory, "/a b");
            for (int i = 0; i < 3; i++)
                assert_string_equal(got.programs[0].command[i], programs[0].command[i]);
            assert_null(got.programs[0].command[3]);
            assert_true(!got.programs[0].inherited && got.programs[1].inherited && !got.hosts[1].login.user);
            assert_true(launch_program_of(&got, 3) == 0 && launch_program_of(&got, 4) == 1);
            assert_string_equal(got.environment[0], "A=1");
        }
        launch_free(&got);
    }
    free(blob.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(frames_survive_chatter_and_any_cuts),
                                       cmocka_unit_test(other_versions_and_noise_are_refused),
                                       cmocka_unit_test(a_launch_arrives_whole_or_not_at_all)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
