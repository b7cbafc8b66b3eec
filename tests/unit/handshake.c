/* Both ends of the handshake with no socket between them, and the acceptor over socket pairs. */
#include "net/acceptor.h"
#include "net/handshake_io.h"
#include "net/socket.h"
#include "net/wire_version.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static const uint8_t key[KEY_BYTES] = "the right key", other_key[KEY_BYTES] = "another key";
static const char dialer_name[HANDSHAKE_NAME_BYTES] = "dialer", listener_name[HANDSHAKE_NAME_BYTES] = "listener";
static struct handshake dialer, listener;

static int start(void **state UNUSED)
{
    handshake_start_dialer(&dialer, key, dialer_name, listener_name);
    handshake_start_listener(&listener, key, listener_name);
    return 0;
}

static int deliver(const struct handshake *from, struct handshake *to)
{
    return handshake_receive(to, from->output, from->output_bytes);
}

static int give_verdict(uint8_t verdict)
{
    return handshake_receive(&dialer, &verdict, 1);
}

static void exchange_proofs(void)
{
    start(NULL);
    assert_int_equal(deliver(&dialer, &listener), 0);
    assert_int_equal(deliver(&listener, &dialer), 0);
    assert_int_equal(deliver(&dialer, &listener), 0);
}

/* A first piece of `first` bytes, and then pieces of `step`. Nothing may happen before the last. */
static void deliver_in_pieces(const struct handshake *from, struct handshake *to, size_t first, size_t step)
{
    enum handshake_stage stage = to->stage;
    for (size_t done = 0, count; done < from->output_bytes; done += count) {
        assert_int_equal(to->stage, stage);
        assert_true(done == 0 || to->output_bytes == 0);
        assert_int_equal(handshake_wanted(to), from->output_bytes - done);
        count = (size_t)min64((int64_t)(done ? step : first), (int64_t)handshake_wanted(to));
        assert_int_equal(handshake_receive(to, (const char *)from->output + done, count), 0);
    }
}

static void succeeds_however_the_bytes_are_split(void **state UNUSED)
{
    for (size_t first = 1; first <= sizeof dialer.hello; first++)
        for (size_t step = 1; step <= sizeof dialer.hello; step++) {
            start(NULL);
            deliver_in_pieces(&dialer, &listener, first, step);
            deliver_in_pieces(&listener, &dialer, first, step);
            deliver_in_pieces(&dialer, &listener, first, step);
            assert_int_equal(listener.stage, HANDSHAKE_DONE);
            assert_memory_equal(listener.hello.dialer, dialer_name, sizeof dialer_name);
            assert_int_equal(give_verdict(HANDSHAKE_ACCEPTED), 0);
            assert_int_equal(dialer.stage, HANDSHAKE_DONE);
            assert_int_equal(handshake_wanted(&dialer) + handshake_wanted(&listener), 0);
        }
}

static void gives_no_proof_to_a_listener_with_another_key(void **state UNUSED)
{
    handshake_start_listener(&listener, other_key, listener_name);
    assert_int_equal(deliver(&dialer, &listener), 0);
    assert_int_equal(deliver(&listener, &dialer), EKEYREJECTED);
    assert_int_equal(dialer.output_bytes, 0);
}

static void refuses_a_dialer_with_another_key(void **state UNUSED)
{
    struct handshake accomplice;
    deliver(&dialer, &listener);
    dialer.key = other_key;
    handshake_start_listener(&accomplice, other_key, listener_name);
    handshake_receive(&accomplice, &dialer.hello, sizeof dialer.hello);
    assert_int_equal(deliver(&accomplice, &dialer), 0);
    listener.challenge = accomplice.challenge; /* so that only the key differs */
    assert_int_equal(deliver(&dialer, &listener), EKEYREJECTED);
}

static void fails_if_any_byte_is_changed(void **state UNUSED)
{
    for (size_t wrong = 0; wrong < sizeof dialer.hello + sizeof dialer.challenge + PROOF_BYTES; wrong++) {
        start(NULL);
        struct handshake *ends[] = {&dialer, &listener, &dialer, &listener};
        int error = 0;
        for (size_t turn = 0, position = 0; turn < 3; turn++)
            for (size_t i = 0; !error && i < ends[turn]->output_bytes; i++) {
                uint8_t byte = ((const uint8_t *)ends[turn]->output)[i] ^ (position++ == wrong);
                error = handshake_receive(ends[turn + 1], &byte, 1);
            }
        assert_int_not_equal(error, 0);
        assert_int_not_equal(listener.stage, HANDSHAKE_DONE);
    }
}

static void gives_each_connection_and_direction_a_secret(void **state UNUSED)
{
    uint8_t seen[8][CIPHER_KEY_BYTES]; /* The proofs have crossed the network. */
    for (size_t first = 0; first < COUNT_OF(seen); first += 4) {
        exchange_proofs();
        assert_int_equal(give_verdict(HANDSHAKE_ACCEPTED), 0);
        assert_true(dialer.keys.cipher == listener.keys.cipher && dialer.keys.cipher != CIPHER_NONE);
        assert_memory_equal(dialer.keys.sending, listener.keys.receiving, CIPHER_KEY_BYTES);
        assert_memory_equal(dialer.keys.receiving, listener.keys.sending, CIPHER_KEY_BYTES);
        const uint8_t *values[] = {dialer.keys.sending, dialer.keys.receiving, dialer.proof, dialer.challenge.proof};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            memcpy(seen[first + i], values[i], CIPHER_KEY_BYTES);
    }
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        for (size_t j = 0; j < i; j++)
            assert_memory_not_equal(seen[i], seen[j], CIPHER_KEY_BYTES);
}

static void refuses_replays(void **state UNUSED)
{
    exchange_proofs();
    struct handshake recorded = dialer;
    start(NULL);
    assert_int_equal(handshake_receive(&listener, &recorded.hello, sizeof recorded.hello), 0);
    assert_int_equal(handshake_receive(&listener, recorded.proof, PROOF_BYTES), EKEYREJECTED);
    assert_int_equal(handshake_receive(&dialer, &recorded.challenge, sizeof recorded.challenge), EKEYREJECTED);
}

static void refuses_its_own_proof_reflected(void **state UNUSED)
{
    deliver(&dialer, &listener);
    assert_int_equal(handshake_receive(&listener, listener.challenge.proof, PROOF_BYTES), EKEYREJECTED);
}

static void does_not_answer_a_hello_for_someone_else(void **state UNUSED)
{
    handshake_start_dialer(&dialer, key, NULL, NULL);
    assert_int_equal(deliver(&dialer, &listener), EPROTO);
    assert_int_equal(listener.output_bytes, 0);
    start(NULL);
    assert_int_equal(handshake_receive(&listener, "GET / HTTP/1.1", 14), EPROTO);
    assert_int_equal(listener.output_bytes, 0);
}

static void reports_each_verdict(void **state UNUSED)
{
    assert_int_equal(give_verdict(HANDSHAKE_LATER), EBUSY);
    start(NULL);
    assert_int_equal(give_verdict(HANDSHAKE_ACCEPTED), EPROTO);
    const int errors[][2] = {{HANDSHAKE_SHARED, 0}, {HANDSHAKE_LATER, EBUSY}, {HANDSHAKE_NO_ROOM, EUSERS}, {0, EPROTO}};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        exchange_proofs();
        assert_int_equal(give_verdict((uint8_t)errors[i][0]), errors[i][1]);
        assert_int_equal(dialer.stage == HANDSHAKE_DONE, !errors[i][1]);
    }
}

static void names_its_version_to_another(void **state UNUSED)
{
    const char own[PROTOCOL_BYTES] = WIRE_PROTOCOL, newer[PROTOCOL_BYTES] = "tutti wire 9999";
    assert_int_equal(handshake_receive(&listener, newer, sizeof newer), EPROTONOSUPPORT);
    assert_int_equal(listener.output_bytes, sizeof own);
    assert_memory_equal(listener.output, own, sizeof own);
    assert_int_equal(handshake_receive(&dialer, newer, sizeof newer), EPROTONOSUPPORT);
    char text[VERSION_MISMATCH_BYTES];
    assert_non_null(strstr(handshake_version_mismatch(&dialer, text), "protocol 9999"));
    assert_non_null(strstr(text, WIRE_VERSION_TEXT));
}

static struct events events;
static struct acceptor acceptor;
static int admitted, passed_descriptors;

static void admit(struct acceptor *from UNUSED, int socket, const struct handshake *handshake UNUSED, int descriptor)
{
    admitted++;
    passed_descriptors += fcntl(descriptor, F_GETFD) == FD_CLOEXEC;
    handshake_write_verdict(socket, HANDSHAKE_ACCEPTED);
    close(socket);
}

static int call(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_true(acceptor_take(&acceptor, ends[0]));
    return ends[1];
}

static int converse(struct handshake *handshake, int socket, int descriptor)
{
    handshake_write(handshake, socket, descriptor);
    events_dispatch(&events);
    return handshake_read(handshake, socket, NULL);
}

static int call_with_hello(struct handshake *handshake)
{
    int socket = call();
    handshake_start_dialer(handshake, key, NULL, NULL);
    assert_int_equal(converse(handshake, socket, NO_DESCRIPTOR), 0);
    return socket;
}

static bool is_evicted(int socket)
{
    char bytes[2];
    return recv(socket, bytes, 2, MSG_DONTWAIT) == 1 && *bytes == HANDSHAKE_LATER && read(socket, bytes, 1) == 0;
}

static void acceptor_evicts_the_oldest_of_a_full_queue(void **state UNUSED)
{
    events_open(&events);
    acceptor = (struct acceptor){.events = &events, .key = key, .expected_callers = 1, .admit = admit};
    acceptor_open(&acceptor);
    struct handshake other;
    int real = call_with_hello(&dialer), silent[ACCEPTOR_QUEUE_LIMIT + 1], challenged[ACCEPTOR_QUEUE_LIMIT + 2];
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        silent[i] = call();
    assert_true(is_evicted(silent[0]) && !is_evicted(silent[1]));
    assert_int_equal(converse(&dialer, real, STDERR_FILENO), 0);
    assert_int_equal(dialer.stage, HANDSHAKE_DONE);
    for (size_t i = 0; i < COUNT_OF(challenged); i++)
        challenged[i] = call_with_hello(&other);
    assert_true(is_evicted(challenged[0]) && !is_evicted(challenged[1]));

    assert_true(!is_evicted(silent[2]) && (errno = ENFILE, acceptor_take(&acceptor, -1)) && is_evicted(silent[2]));
    acceptor_close(&acceptor);
    assert_true(is_evicted(silent[3]) && is_evicted(challenged[1]));
    errno = ENFILE;
    assert_false(acceptor_take(&acceptor, -1));
    assert_true(admitted == 1 && passed_descriptors == 1);
    events_close(&events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(succeeds_however_the_bytes_are_split),
        cmocka_unit_test_setup(gives_no_proof_to_a_listener_with_another_key, start),
        cmocka_unit_test_setup(refuses_a_dialer_with_another_key, start),
        cmocka_unit_test(fails_if_any_byte_is_changed),
        cmocka_unit_test(gives_each_connection_and_direction_a_secret),
        cmocka_unit_test(refuses_replays),
        cmocka_unit_test_setup(refuses_its_own_proof_reflected, start),
        cmocka_unit_test_setup(does_not_answer_a_hello_for_someone_else, start),
        cmocka_unit_test_setup(reports_each_verdict, start),
        cmocka_unit_test_setup(names_its_version_to_another, start),
        cmocka_unit_test(acceptor_evicts_the_oldest_of_a_full_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
