/* Merging, spreading and confirming the roster. */
#include "bootstrap/survival/roster.h"

#include "base/memory.h"

#include <string.h>

struct roster_news {
    int32_t rank, state;
};

void roster_open(struct job_roster *roster)
{
    roster->entries = allocate_zeroed((size_t)roster->size, sizeof *roster->entries);
    roster->neighbours = allocate((size_t)roster->size, sizeof *roster->neighbours);
    roster->digest = 1;
}

void roster_close(struct job_roster *roster)
{
    free(roster->entries);
    free(roster->neighbours);
}

void roster_raise(struct job_roster *roster, int rank, int32_t state)
{
    struct roster_entry *entry = &roster->entries[rank];
    int32_t old = entry->state;
    if (state <= old)
        return;
    uint64_t key = (uint64_t)rank << 32;
    roster->digest += mix64(key | (uint32_t)state) - mix64(key | (uint32_t)old);
    roster->unnamed_count += (state == ROSTER_DEAD) - (old == ROSTER_DEAD);
    entry->state = state;
    entry->changed_at = ++roster->clock;
    if (state >= ROSTER_LEFT && old < ROSTER_DEAD) {
        roster->has_tree = false;
        roster->on_gone(roster, rank);
    }
}

void roster_on_gone(struct job_roster *roster, int rank)
{
    int32_t state = roster->entries[rank].state;
    if (state < ROSTER_LEFT) /* An abort has a message of its own. */
        roster_raise(roster, rank,
                     state >= ROSTER_DOOMED ? ROSTER_NAMED
                     : state % 2 || !state  ? ROSTER_DEAD
                                            : ROSTER_LEFT);
}

void roster_on_line(struct job_roster *roster, int rank)
{
    roster->entries[rank].sent_until = roster->entries[rank].confirmed_to = 0;
}

void roster_on_message(struct job_roster *roster, int sender, const struct control_message *message)
{
    struct roster_news news;
    if (roster_has_gone(roster, sender))
        return;
    if (message->kind == CONTROL_CONFIRMED && message->length == sizeof roster->digest)
        memcpy(&roster->entries[sender].confirmed_by, message->bytes, message->length);
    for (size_t at = 0; message->kind == CONTROL_ROSTER && at + sizeof news <= message->length; at += sizeof news) {
        memcpy(&news, message->bytes + at, sizeof news);
        if (news.rank >= 0 && news.rank < roster->size)
            roster_raise(roster, news.rank, news.state);
    }
}

static void find_neighbours(struct job_roster *roster)
{
    int *firsts = allocate((size_t)roster->host_count, sizeof *firsts), self = roster->self;
    for (int rank = roster->size - 1; rank >= 0; rank--)
        if (rank == self || !roster_has_gone(roster, rank))
            roster->root = firsts[roster->hosts[rank]] = rank;
    int own_first = firsts[roster->hosts[self]];
    roster->neighbour_count = 0;
    for (int rank = 0; rank < roster->size; rank++) {
        if (rank == self || roster_has_gone(roster, rank))
            continue;
        int first = firsts[roster->hosts[rank]];
        if (first == own_first ? self == first || rank == first
                               : rank == first && self == own_first && (rank == roster->root || self == roster->root)) {
            roster->neighbours[roster->neighbour_count++] = rank;
            roster->entries[rank].is_neighbour = true;
        }
    }
    free(firsts);
    roster->has_tree = true;
}

static void send_news(struct job_roster *roster, int neighbour)
{
    struct roster_news news[CONTROL_BYTES_LIMIT / sizeof(struct roster_news)];
    uint64_t since = roster->entries[neighbour].sent_until;
    size_t count = 0;
    for (int rank = 0; since < roster->clock && rank < roster->size; rank++) {
        if (roster->entries[rank].changed_at > since)
            news[count++] = (struct roster_news){rank, roster->entries[rank].state};
        if (count == COUNT_OF(news) || (count && rank == roster->size - 1)) {
            roster->send(roster, neighbour,
                         (struct control_message){CONTROL_ROSTER, .bytes = (char *)news, count * sizeof *news});
            count = 0;
        }
    }
    roster->entries[neighbour].sent_until = roster->clock;
}

static int count_unconfirmed(const struct job_roster *roster)
{
    int count = 0;
    for (int i = 0; i < roster->neighbour_count; i++)
        count += roster->entries[roster->neighbours[i]].confirmed_by != roster->digest;
    return count;
}

/* The root does so only in a settled roster, which shows what earlier roots have named. */
static void name_deaths(struct job_roster *roster)
{
    for (int rank = 0; roster->unnamed_count && rank < roster->size; rank++)
        if (roster->entries[rank].state == ROSTER_DEAD) {
            roster->name_death(roster, rank);
            roster_raise(roster, rank, ROSTER_NAMED);
        }
}

bool roster_advance(struct job_roster *roster)
{
    if (!roster->has_tree)
        find_neighbours(roster);
    if (roster->root == roster->self && !count_unconfirmed(roster))
        name_deaths(roster);
    int unconfirmed = count_unconfirmed(roster);
    for (int i = 0; i < roster->neighbour_count; i++) {
        int rank = roster->neighbours[i];
        struct roster_entry *entry = &roster->entries[rank];
        if (!roster->has_line(roster, rank))
            continue;
        send_news(roster, rank);
        if (entry->confirmed_to != roster->digest && unconfirmed == (entry->confirmed_by != roster->digest)) {
            entry->confirmed_to = roster->digest;
            roster->send(
                roster, rank,
                (struct control_message){CONTROL_CONFIRMED, .bytes = (char *)&roster->digest, sizeof(uint64_t)});
        }
    }
    return !unconfirmed && !roster->unnamed_count;
}
