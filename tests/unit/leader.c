/* A group keeps a member that is stopped for longer than a silent host may be, while the cards of a large group fill
 * its line. This process plays both members, and the second reads nothing for that long.
 * marks: soak
 */
#include "bootstrap/peer/leader.h"
#include "base/clock.h"
#include "net/rpc_server.h"
#include "net/socket.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

enum { CARDS = 2000, STOP_SECONDS = 30 };

static void expect_message(struct control_stream line, enum control_kind kind)
{
    struct control_buffer buffer;
    assert_true(control_receive(line, &buffer, clock_nanoseconds() + 20 * SECOND));
    assert_int_equal(buffer.message.kind, kind);
}

static void stopped_member_gets_every_card(void **state UNUSED)
{
    static const uint8_t key[KEY_BYTES] = {1};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket_listen((struct sockaddr *)&address, sizeof address, 0, 0, 0);
    char port[8];
    (void)snprintf(port, sizeof port, "%d", ntohs(address.sin_port));
    struct group_request request = {.time_left = -1, .size = 2};
    struct control_stream lines[2] = {leader_start(listener, key, &request)};
    lines[1] = control_dial("127.0.0.1", port, key);
    request.rank = 1;
    assert_true(leader_send_request(lines[1], &request));
    for (int rank = 0; rank < 2; rank++) {
        expect_message(lines[rank], CONTROL_MAP);
        expect_message(lines[rank], CONTROL_WELCOME);
    }

    assert_true(
        control_send(lines[0], (struct control_message){CONTROL_CARD, .value = 0, .bytes = (char[CARD_BYTES_LIMIT]){0},
                                                        .length = CARD_BYTES_LIMIT}));
    for (int i = 0; i < CARDS; i++)
        assert_true(control_send(lines[1], (struct control_message){CONTROL_CARD_WANTED, .value = 0}));
    sleep(STOP_SECONDS);
    for (int i = 0; i < CARDS; i++)
        expect_message(lines[1], CONTROL_CARD);

    control_close(&lines[0]);
    control_close(&lines[1]);
    leader_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(stopped_member_gets_every_card)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
