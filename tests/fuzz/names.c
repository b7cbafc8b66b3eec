/* Port names and cards, and the info keys of a spawn. */
#include "comm/context.h"
#include "dynamic/port_name.h"
#include "dynamic/spawn_keys.h"
#include "fuzz/rank.h"
#include "object/error.h"

#include <sodium.h>

static void check_name(const char *name)
{
    char again[PORT_NAME_BYTES];
    struct card card, same;
    uint64_t token, same_token;
    if (port_name_read(name, &card, &token) != MPI_SUCCESS) {
        say("%s", error_explanation());
        return;
    }
    port_name_write(&card, token, again);
    REQUIRE(port_name_read(again, &same, &same_token) == MPI_SUCCESS && token == same_token);
    REQUIRE(card.address_count == same.address_count && memcmp(&card, &same, card_bytes(&card)) == 0);
    say("a port with %d addresses", card.address_count);
}

/* The second piece is a record, which gets the checksum that a fuzzer would never find. */
static void feed_port_name(void)
{
    check_name(next_text());
    struct bytes piece;
    uint64_t record[32];
    char name[2 * sizeof record];
    if (!next_piece(&piece) || piece.length >= sizeof record - sizeof *record)
        return;
    record[0] = context_absorb(0, memcpy(record + 1, piece.start, piece.length), piece.length);
    sodium_bin2base64(stpcpy(name, "tutti:"), sizeof name - strlen("tutti:"), (uint8_t *)record,
                      sizeof *record + piece.length, sodium_base64_VARIANT_URLSAFE_NO_PADDING);
    check_name(name);
}

static void port_name_samples(void)
{
    char name[PORT_NAME_BYTES];
    struct card card = card_of_external_peer(0);
    port_name_write(&card, 1, name);
    put_text("\xef\xbb\xbf %s\r\n", name), sample("a port with 1 addresses");
    put_text("%.50s", name), sample("cut short");
    cut(), put_text("%90s\4four\20sixteen sixteen.", ""), sample("a port with 2 addresses");
    cut(), put_text("%90s\20short", ""), sample("cut short");
}

FUZZ_TARGET(port_name, feed_port_name, port_name_samples)

/* The second piece is an entry of the setting interfaces. */
static void feed_card(void)
{
    struct bytes piece;
    struct card card;
    next_piece(&piece);
    const char *entry = next_text();
    if (!card_read(&card, piece.start, piece.length)) {
        say("no card");
        return;
    }
    REQUIRE(card.address_count <= CARD_ADDRESSES && strlen(card.host) < sizeof card.host);
    for (int i = 0; i < card.address_count; i++) {
        char text[INET6_ADDRSTRLEN];
        card_address_text(&card.addresses[i], text);
        say("%s %s", text, entry && interface_matches(entry, "eth0", &card.addresses[i]) ? "matches" : "differs");
    }
}

static void card_samples(void)
{
    struct card card = card_of_external_peer(0);
    put(&card, card_bytes(&card)), cut(), put_text("::/64"), sample("::1 matches");
    put(&card, card_bytes(&card)), cut(), put_text("e[a-t]h*"), sample("::1 matches");
    put(&card, card_bytes(&card)), cut(), put_text("10.0.0.0/8"), sample("::1 differs");
    put(&card, card_bytes(&card)), cut(), put_text("10.0.0.0/33"), sample("neither a name");
    card.address_count = UINT8_MAX;
    put(&card, sizeof card), sample("no card");
}

FUZZ_TARGET(card, feed_card, card_samples)

/* The input is the file that the key `file` names. */
static void feed_spawn_keys(void)
{
    struct info *info;
    next_piece(&mocks.files[1]);
    info_create(&info);
    info_set(info, "file", "a");
    struct spawn_program program = {"x", .info = info, .most = 100};
    struct child_program child;
    if (spawn_describe_program(&program, &child) == MPI_SUCCESS)
        say("%d granted", program.granted);
    else
        say("%s", error_explanation());
    REQUIRE(program.granted >= 0 && program.granted <= program.most);
    spawn_free_description(&program, &child);
    object_release(&info->object);
}

static void spawn_keys_samples(void)
{
    put_text("# keys\nsoft = 1,4:6,8:200:8\nwdir=/\nhost=a:2\nhostfile=b\npath=/bin\nenv=A=1\n"), sample("96 granted");
    put_text("soft=2147483647:-2147483648:-7\nmpi_initial_errhandler=mpi_errors_return"), sample("99 granted");
    put_text("arch=abacus"), sample("arch is");
    put_text("#%5000s=1\n", "soft"), sample("100 granted");
    put_text("\xef\xbb\xbf# keys\rsoft=7\rwdir=/\r"), sample("7 granted");
    put_text("soft = \"6\" # six\nwdir=/a#b"), sample("6 granted");
    put_text("soft=6#"), sample("soft is \"6#\"");
    put_text("wdir=/\r\nsoft\r\n"), sample("line 2: \"soft\" is not KEY=VALUE");
    put_text("wdir=/%5000s", "x"), sample("line 1: ");
    put("soft=1\0\n", 8), sample("is not plain text");
    for (int key = 0; key < 2000; key++)
        put_text("some_key_%d=1\n", key);
    slow_sample("at most 1000 keys");
}

FUZZ_TARGET(spawn_keys, feed_spawn_keys, spawn_keys_samples)
