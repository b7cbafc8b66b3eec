/* The ciphers against published vectors, and the record layer with each cipher that this host has. */
#include "base/settings.h"
#include "net/record_socket.h"

#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

enum { RECORD_BYTES = RECORD_HEADER_BYTES + RECORD_DATA_BYTES, SHORT = 37, STREAM_BYTES = 1 << 20 };

static struct session_keys sender_keys, receiver_keys;
static struct records sender, receiver;
static char data[STREAM_BYTES], opened[STREAM_BYTES];

static void assert_hex(const uint8_t *bytes, const char *expected)
{
    char digits[129];
    assert_string_equal(sodium_bin2hex(digits, sizeof digits, bytes, strlen(expected) / 2), expected);
}

/* RFC 5869, test case 3. */
static void derives_by_hkdf(void **state UNUSED)
{
    uint8_t secret[22], result[CIPHER_KEY_BYTES];
    memset(secret, 0x0b, sizeof secret);
    cipher_derive(result, secret, sizeof secret, "", 0);
    assert_hex(result, "8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d");
}

static void is_plain_only_if_both_say_so(void **state UNUSED)
{
    for (int one = ENCRYPT_TRUE; one <= ENCRYPT_REQUIRED; one++)
        for (int other = ENCRYPT_TRUE; other <= ENCRYPT_REQUIRED; other++) {
            settings.encrypt = one;
            uint8_t offer = cipher_offer();
            settings.encrypt = other;
            assert_int_equal(cipher_choose(offer, cipher_offer()) == CIPHER_NONE,
                             one == ENCRYPT_FALSE && other == ENCRYPT_FALSE);
        }
    assert_int_equal(cipher_choose(cipher_offer(), 0), CIPHER_CHACHA20_POLY1305);
}

/* The expected bytes are OpenSSL's. */
static void is_the_standard_cipher(void **state UNUSED)
{
    struct cipher cipher;
    uint8_t key[CIPHER_KEY_BYTES] = "a key of thirty-two bytes", sealed[20 + CIPHER_TAG_BYTES];
    cipher_start(&cipher, sender_keys.cipher, key);
    cipher_encrypt(&cipher, 0x0102030405060708, sealed, "twenty bytes of text", 20, sealed + 20);
    cipher_stop(&cipher);
    assert_hex(sealed, sender_keys.cipher == CIPHER_AES_OCB
                           ? "ed0e7030fd3b09fbdace47095c693ed701393bc5e6e6cf3e5495efbbf20b20ffcee6bf40"
                           : "9a9018f4c175e7f8df5354e25e8b16c835d02eabdd58740c4030008f04d2815e84aa9af2");
}

static int restart(void **state UNUSED)
{
    records_stop(&sender);
    records_stop(&receiver);
    records_start(&sender, &sender_keys);
    records_start(&receiver, &receiver_keys);
    return 0;
}

static bool opens(struct records *records, const char *record)
{
    size_t length;
    return record_length(records, record, &length) && record_open(records, record, length, opened);
}

static void refuses_any_changed_bit_and_shows_nothing(void **state UNUSED)
{
    static const char zeros[SHORT];
    static char record[RECORD_BYTES];
    for (size_t bit = 0; bit < (size_t)8 * (RECORD_HEADER_BYTES + SHORT); bit++) {
        restart(NULL);
        memset(opened, 0, SHORT);
        record_seal(&sender, record, data, SHORT);
        ((uint8_t *)record)[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(opens(&receiver, record));
        assert_memory_equal(opened, zeros, SHORT);
    }
}

/* record_open is called by itself, since anyone can mend the header's check. */
static void refuses_a_record_out_of_its_place(void **state UNUSED)
{
    char first[RECORD_HEADER_BYTES + SHORT], second[sizeof first];
    record_seal(&sender, first, data, SHORT);
    record_seal(&sender, second, data, SHORT);
    assert_false(record_open(&receiver, second, SHORT, opened));
    assert_false(record_open(&receiver, first, SHORT - 1, opened));
    assert_false(record_open(&sender, first, SHORT, opened));
    assert_true(opens(&receiver, first));
    assert_false(record_open(&receiver, first, SHORT, opened));
    assert_true(opens(&receiver, second));
}

static void refuses_a_length_beyond_its_limits(void **state UNUSED)
{
    static char record[RECORD_BYTES + 1];
    static const size_t lengths[] = {0, 1, RECORD_DATA_BYTES, RECORD_DATA_BYTES + 1};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        restart(NULL);
        record_seal(&sender, record, data, lengths[i]);
        assert_int_equal(opens(&receiver, record), i == 1 || i == 2);
    }
}

static void changes_its_key_in_step(void **state UNUSED)
{
    char record[RECORD_HEADER_BYTES + SHORT];
    uint8_t old_key[CIPHER_KEY_BYTES];
    for (uint64_t round = 1; round <= 2; round++) {
        sender.sending.number = receiver.receiving.number = round * RECORDS_PER_KEY - 2;
        for (int i = 0; i < 4; i++) {
            memcpy(old_key, sender.sending.cipher.key, sizeof old_key);
            record_seal(&sender, record, data, SHORT);
            assert_int_equal(memcmp(old_key, sender.sending.cipher.key, sizeof old_key) != 0, i == 1);
            assert_true(opens(&receiver, record));
        }
    }
    struct records stale;
    records_start(&stale, &receiver_keys);
    stale.receiving.number = receiver.receiving.number - 1;
    assert_false(opens(&stale, record));
    records_stop(&stale);
}

static size_t draw_length(uint64_t *seed, size_t limit)
{
    uint64_t bits = mix64(++*seed);
    return (size_t)min64((int64_t)limit, 1 + (int64_t)((bits >> 8) % (4U << bits % 17)));
}

/* The receiver reads only when poll says so, and the socket is often full. */
static void carries_a_stream_to_its_end(void **state UNUSED)
{
    for (uint64_t round = 0, seed = 0; round < 4; round++) {
        int ends[2];
        struct record_socket from, to;
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){8192}, sizeof(int));
        record_socket_start(&from, &sender_keys);
        record_socket_start(&to, &receiver_keys);
        for (size_t sent = 0, offered = 0, received = 0; received < STREAM_BYTES;) {
            offered += offered == sent ? draw_length(&seed, STREAM_BYTES - sent) : 0;
            sent += (size_t)max64(record_send(&from, ends[0], data + sent, offered - sent), 0);
            bool is_readable = poll(&(struct pollfd){ends[1], POLLIN, 0}, 1, 0) == 1;
            assert_true(is_readable || received == sent);
            ssize_t count =
                record_receive(&to, ends[1], opened + received, draw_length(&seed, STREAM_BYTES - received));
            assert_true(count > 0 || errno == EAGAIN);
            received += (size_t)max64(count, 0);
        }
        assert_memory_equal(opened, data, STREAM_BYTES);
        close(ends[0]);
        assert_true(record_receive(&to, ends[1], opened, 1) < 0 && errno == ECONNRESET);
        close(ends[1]);
        record_socket_stop(&from);
        record_socket_stop(&to);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(derives_by_hkdf),
        cmocka_unit_test(is_plain_only_if_both_say_so),
        cmocka_unit_test(is_the_standard_cipher),
        cmocka_unit_test(refuses_any_changed_bit_and_shows_nothing),
        cmocka_unit_test_setup(refuses_a_record_out_of_its_place, restart),
        cmocka_unit_test(refuses_a_length_beyond_its_limits),
        cmocka_unit_test_setup(changes_its_key_in_step, restart),
        cmocka_unit_test(carries_a_stream_to_its_end),
    };
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)mix64(i);
    cipher_load();
    int failures = 0;
    for (enum cipher_kind kind = 0; kind < CIPHER_NONE; kind++) {
        sender_keys = (struct session_keys){kind, "there", "back"};
        receiver_keys = (struct session_keys){kind, "back", "there"};
        if (cipher_offer() & 1 << kind)
            failures += cmocka_run_group_tests_name(cipher_name(kind), tests, NULL, NULL);
    }
    return failures;
}
