/* What a rank is told when it joins its job: by a PMI launcher, by an agent, and by the leader of a group. */
#include "base/memory.h"
#include "base/shared_file.h"
#include "bootstrap/peer/leader.h"
#include "bootstrap/pmi/pmi_wire.h"
#include "bootstrap/segment.h"
#include "fuzz/mocks.h"
#include "job/link.h"
#include "job/map.h"
#include "net/rpc_server.h"

#include <sodium.h>
#include <unistd.h>

static const struct stripe two_hosts = {0, 0, 2, 1}, no_width = {0, 0, 2, 0};

static void check_job(void)
{
    REQUIRE(job.rank >= 0 && job.rank < job.size && job.local_size <= job.size && job.host_count <= job.size);
    REQUIRE(job.local_rank >= 0 && job.local_rank < job.local_size && job_rank_of_local(job.local_rank) == job.rank);
    REQUIRE(job_host_of(job.size - 1) >= 0 && job_host_of(job.size - 1) < job.host_count);
    REQUIRE(strlen(job.host) < sizeof job.host && strlen(job.parent_port) < sizeof job.parent_port);
    say("rank %d of %d, with %d here", job.rank, job.size, job.local_size);
}

/* It comes once the job is known, and would wait for the other ranks. */
MOCK(segment_share);
int __wrap_segment_share(int *lines)
{
    if (!lines)
        return -1;
    check_job();
    end_input();
}

#define PMI_START                                                                                         \
    "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\ncmd=maxes keylen_max=64 vallen_max=1024\n" \
    "cmd=my_kvsname kvsname=7.0\ncmd=appnum appnum=-1\ncmd=universe_size size=9\r\n"

static struct bytes replies;

static bool take_request(const char *line, size_t length)
{
    REQUIRE(length <= PMI_REQUEST_LIMIT && memchr(line, '\n', length) == line + length - 1);
    return true;
}

/* Each piece is one read. */
static ptrdiff_t give_reply(char *bytes, size_t capacity)
{
    while (!replies.length && next_piece(&replies))
        continue;
    size_t length = capacity < replies.length ? capacity : replies.length;
    take(&replies, bytes, length);
    return (ptrdiff_t)length;
}

static void feed_pmi(void)
{
    struct pmi pmi = {.send = take_request, .receive = give_reply};
    char value[5];
    size_t length;
    replies.length = 0;
    if (!pmi_introduce(&pmi, 2) || !pmi_start(&pmi) || !pmi_put(&pmi, "key", "12345678", 8) || !pmi_barrier(&pmi) ||
        !pmi_get(&pmi, 0, "key", value, sizeof value, &length) || !pmi_finish(&pmi)) {
        say("%s", pmi.problem);
        return;
    }
    REQUIRE(pmi.rank >= 0 && pmi.rank < pmi.size && length <= sizeof value);
    say("rank %d has got %.*s", pmi.rank, (int)length, value);
}

static void pmi_samples(void)
{
    put_text("cmd=initack\ncmd=set size=4\ncmd=set ra"), cut(), put_text("nk=2\ncmd=set debug=0\n" PMI_START);
    put_text("cmd=put_result rc=0\ncmd=barrier_out\ncmd=get_result value=6162x\ncmd=get_result value=63z\n");
    put_text("cmd=finalize_ack\n"), sample("rank 2 has got abc");
    put_text("%3000s", ""), sample("longer than the limit");
    put_text("cmd=initack\ncmd=set size=2147483647\n"), sample("a size from 1 to 4194304");
}

FUZZ_TARGET(pmi, feed_pmi, pmi_samples)

/* Each piece is a value that rank 0 has put. */
static void feed_description(void)
{
    char *text = duplicate_text(PMI_START "cmd=put_result\ncmd=barrier_out\ncmd=barrier_out\n");
    for (struct bytes piece; next_piece(&piece);)
        do {
            uint8_t part[PMI_PIECE_LIMIT];
            char digits[2 * sizeof part + 1];
            size_t length = (size_t)min64((int64_t)piece.length, sizeof part);
            take(&piece, part, length);
            text = format_text("%scmd=get_result value=%s%c\n", text,
                               sodium_bin2hex(digits, sizeof digits, part, length), piece.length ? 'x' : 'z');
        } while (piece.length);
    setenv("PMI_FD", format_text("%d", socket_with((struct bytes){text, strlen(text)})), 1);
    setenv("PMI_SIZE", "5", 1);
    setenv("PMI_RANK", "1", 1);
    job_join();
}

static void pass_one_number(struct serial *serial, void *number)
{
    pass_int(serial, number, INT32_MIN, INT32_MAX);
}

static void put_description(int32_t host_count, int32_t stripe_count, const struct stripe *stripe)
{
    put_object(pass_one_number, &(int){WIRE_VERSION}), PUT(struct job_id, 1, 2);
    put_object(pass_one_number, &host_count), put_object(pass_one_number, &stripe_count);
    put_object(pass_rpc_address, &(struct rpc_address){.host = "h"}), cut(), put(stripe, sizeof *stripe);
}

static void description_samples(void)
{
    put_description(2, 1, &two_hosts), sample("rank 1 of 5, with 2 here");
    put_description(1, 1, &two_hosts), sample("rank 1 of 5, with 5 here");
    put_description(2, 1, &no_width), sample("damaged");
    put_description(2, INT32_MAX, &two_hosts), sample("damaged");
    put_description(-1, 1, &two_hosts), sample("damaged");
    put_object(pass_one_number, &(int){4}), put_text("another layout"),
        sample("another version of Tutti (protocol 4) than this one (protocol " WIRE_DIGITS);
}

FUZZ_TARGET(description, feed_description, description_samples, .forks = true)

static void on_card(int rank, const void *card UNUSED, size_t length)
{
    REQUIRE(rank >= 0 && rank < job.size && length <= CARD_BYTES_LIMIT);
    say("a card of %zu bytes", length);
}

/* The pieces are the job, the count of stripes with their file, and the answers to requests for cards. */
static void feed_welcome(void)
{
    struct bytes piece;
    struct control_buffer request;
    int ends[2], file = shared_file_create("map"), answers = -1;
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    next_piece(&piece);
    struct control_message welcome = {CONTROL_WELCOME, .bytes = piece.start, .length = piece.length},
                           map = {.kind = CONTROL_MAP};
    next_piece(&piece);
    take(&piece, &map.value, sizeof map.value);
    REQUIRE(write(file, piece.start, piece.length) >= 0 && link_send(ends[1], welcome, file));
    REQUIRE(link_send(ends[1], map, file));
    mocks.connection = ends[0];
    setenv(LINK_VARIABLE, "agent:1", 1);
    job_join();
    check_job();
    job_cards_descriptor();
    while (answers < 0)
        REQUIRE(link_receive(ends[1], &request, &answers));
    next_piece(&piece);
    send_piece(answers, piece);
    job_read_cards(on_card);
}

static void put_welcome(int size, int32_t stripe_count, const struct stripe *stripe)
{
    put_object(pass_job, &(struct job){.rank = 1, .size = size, .local_size = 1, .host_count = 2, .launched = true}),
        cut();
    put(&stripe_count, sizeof stripe_count), put(stripe, sizeof *stripe), cut();
}

static void welcome_samples(void)
{
    put_welcome(5, 1, &two_hosts),
        put_message((struct control_message){CONTROL_CARD, 4, .bytes = "some card", .length = 9}),
        sample("with 2 here\na card of 9 bytes");
    put_welcome(5, 1, &two_hosts),
        put_message((struct control_message){CONTROL_CARD, INT32_MAX, .bytes = "some card", .length = 9}),
        sample("damaged");
    put_welcome(5, 1, &no_width), sample("damaged");
    put_welcome(5000, 1000, &two_hosts), sample("damaged");
    put_welcome(INT32_MAX, 1, &two_hosts), sample("damaged");
}

FUZZ_TARGET(welcome, feed_welcome, welcome_samples, .forks = true)

MOCK(election_hold);
struct control_stream __wrap_election_hold(struct group_request *request UNUSED, bool *leads UNUSED)
{
    struct bytes notes;
    if (!next_piece(&notes))
        end_input();
    return control_plain(socket_with(notes));
}

/* Each piece is all that one leader says. */
static void feed_member(void)
{
    setenv("TUTTI_GROUP", "g", 1);
    setenv("TUTTI_GROUP_SIZE", "5", 1);
    job_join();
    check_job();
    mocks.thread(NULL);
}

static void put_admission(int rank, const struct stripe *stripe)
{
    put_control(CONTROL_MAP, 0, stripe, sizeof *stripe);
    put_message((struct control_message){CONTROL_WELCOME, rank, WIRE_VERSION, (char *)&(struct job_id){0},
                                         sizeof(struct job_id), 2});
}

static void member_samples(void)
{
    put_text("gone"), cut(), put_admission(4, &two_hosts), put_control(CONTROL_CARD, 0, "card", 4);
    put_control(CONTROL_ACTIVE, 0, "", 0), put_control(CONTROL_ABORT, 1, "why", 3),
        sample("rank 4 of 5, with 3 here\nwhy");
    put_admission(5, &two_hosts), sample("damaged");
    put_admission(0, &no_width), sample("damaged");
    put_control(CONTROL_WELCOME, 0, "", 0);
    sample("another version of Tutti (protocol 0) than this one (protocol " WIRE_DIGITS);
    for (int i = 0; i < 6; i++)
        put_control(CONTROL_MAP, 0, &two_hosts, sizeof two_hosts);
    sample("damaged");
}

FUZZ_TARGET(group_member, feed_member, member_samples, .forks = true)
