/* What other ranks tell the roster of a fault-tolerant job. Each piece is a control message. */
#include "bootstrap/survival/roster.h"
#include "fuzz/mocks.h"

static const int hosts[] = {0, 0, 1, 2, 1};
static struct job_roster roster;

static bool has_line(struct job_roster *unused UNUSED, int rank)
{
    REQUIRE(rank > 0 && rank < roster.size && !roster_has_gone(&roster, rank));
    return true;
}

static void send_news(struct job_roster *unused UNUSED, int rank UNUSED, struct control_message message)
{
    REQUIRE(message.length <= CONTROL_BYTES_LIMIT);
}

static void on_gone(struct job_roster *unused UNUSED, int rank)
{
    REQUIRE(roster_has_gone(&roster, rank));
    say("rank %d has gone", rank);
}

static void feed_roster(void)
{
    struct control_message message;
    roster = (struct job_roster){0, COUNT_OF(hosts), 3, hosts, has_line, send_news, on_gone, .name_death = on_gone};
    roster_open(&roster);
    for (struct bytes piece; next_piece(&piece); roster_advance(&roster))
        if (control_parse(piece.start, piece.length, CONTROL_BYTES_LIMIT, &message) == PARSE_DONE)
            roster_on_message(&roster, 1 + (int)((unsigned)message.rank % 4), &message);
    roster_close(&roster);
}

static void roster_samples(void)
{
    put_control(CONTROL_ROSTER, 0, (int32_t[]){7, 1, -1, 1, 2, ROSTER_DEAD, 0}, 28), sample("rank 2 has gone");
    put_control(CONTROL_CONFIRMED, 0, "12345678", 8), cut();
    put_control(CONTROL_ROSTER, 0, (int32_t[]){0, ROSTER_NAMED}, 8), sample("rank 0 has gone");
}

FUZZ_TARGET(roster, feed_roster, roster_samples, .forks = true)
