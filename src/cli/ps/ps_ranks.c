/* Asks a job's mpiexec about the ranks, or reads their own ps records if it has none. */
#include "cli/ps/ps_ranks.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "job/link.h"
#include "net/control_socket.h"
#include "net/local_socket.h"

#include <errno.h>
#include <unistd.h>

/* How long mpiexec may be silent. An answer takes milliseconds, and a person is waiting. */
enum { TIMEOUT_SECONDS = 2 };

static void read_ps_records(const struct listed_job *listed, struct rank_listing *listing)
{
    static char host[sizeof job.host];
    process_host_name(host);
    for (const struct listed_process *each = listed->processes; each < listed->processes + listed->process_count;
         each++) {
        int rank = each->ps_record.rank;
        if (rank >= listing->waits.size)
            continue;
        listing->ranks[rank] = (struct listed_rank){host, each->usage, true};
        wait_table_record(&listing->waits, rank, &each->ps_record.wait_report, each->ps_record.reported_at);
    }
}

static int connect_to_root(const struct listed_job *listed)
{
    int root = local_dial(listed->processes->ps_record.socket, SOCK_STREAM, TIMEOUT_SECONDS);
    if (root < 0 && errno == EACCES)
        die("another user holds the socket of job %s", listed->name);
    if (root < 0)
        die("cannot reach the mpiexec of job %s: %s", listed->name, reason_of(errno));
    return root;
}

/* Returns whether it was the first answer for a rank. */
static bool take_message(struct rank_listing *listing, int host_count, const struct control_message *message)
{
    if (message->rank < 0 || message->rank >= listing->waits.size || message->host < 0 || message->host >= host_count)
        return false;
    struct listed_rank *rank = &listing->ranks[message->rank];
    struct wait_report wait_report = {0};
    int kind = (int)message->kind;
    if (kind == PS_HOST) {
        listing->hosts[message->host] = format_text("%.*s", (int)message->length, message->bytes);
    } else if (kind == PS_WAIT) {
        rank->host = listing->hosts[message->host];
        if (message->value)
            wait_table_record_end(&listing->waits, message->rank);
        else if (deserialize(pass_wait_report, &wait_report, message->bytes, message->length))
            wait_table_record(&listing->waits, message->rank, &wait_report, listing->taken_at);
    } else if (kind == PS_USAGE && !rank->has_answered) {
        return rank->has_answered = deserialize(pass_usage, &rank->usage, message->bytes, message->length);
    }
    return false;
}

/* Returns how many ranks' hosts have not answered. */
static int ask_root(const struct listed_job *listed, struct rank_listing *listing)
{
    int root = connect_to_root(listed), missing = listing->waits.size;
    struct control_buffer buffer;
    int64_t deadline = clock_nanoseconds() + TIMEOUT_SECONDS * SECOND;
    while (missing && clock_nanoseconds() < deadline && control_receive(control_plain(root), &buffer, deadline)) {
        bool is_new = take_message(listing, listed->processes->ps_record.host_count, &buffer.message);
        missing -= is_new;
        if (is_new || (int)buffer.message.kind != PS_USAGE) /* answers to other clients repeat */
            deadline = clock_nanoseconds() + TIMEOUT_SECONDS * SECOND;
    }
    if (missing && clock_nanoseconds() < deadline && errno != ETIMEDOUT)
        die(errno == EPROTO ? "the mpiexec of job %s has sent something that is no control message"
                            : "job %s has ended",
            listed->name);
    close(root);
    if (!listing->ranks[listing->waits.size - 1].host)
        die("the mpiexec of job %s has not answered within %d s; it may be frozen, or blocked on a file system",
            listed->name, TIMEOUT_SECONDS);
    return missing;
}

static void name_silent_hosts(const struct rank_listing *listing, int host_count)
{
    for (int host = 0; host < host_count; host++)
        for (int rank = 0; rank < listing->waits.size; rank++)
            if (!listing->ranks[rank].has_answered && listing->ranks[rank].host == listing->hosts[host]) {
                report("%s has not answered within %d s; it may be starting, overloaded or cut off",
                       listing->hosts[host], TIMEOUT_SECONDS);
                break;
            }
}

bool ps_query_ranks(const struct listed_job *listed, struct rank_listing *listing)
{
    const struct ps_record *ps_record = &listed->processes->ps_record;
    if (ps_record->role == ROLE_AGENT)
        die("the mpiexec of job %s runs on %s; run `tutti ps %d` there", listed->name, ps_record->root_host,
            ps_record->root_pid);
    if (ps_record->role == ROLE_ROOT && listed->processes->usage.is_stopped)
        die("job %s is suspended, so its mpiexec cannot answer; resume it with `fg` or `kill -CONT %s`", listed->name,
            listed->name);
    *listing = (struct rank_listing){.ranks = allocate_zeroed((size_t)ps_record->size, sizeof *listing->ranks),
                                     .taken_at = clock_nanoseconds(),
                                     .hosts = allocate_zeroed((size_t)ps_record->host_count, sizeof(char *))};
    wait_table_init(&listing->waits, ps_record->size);
    if (ps_record->role == ROLE_RANK) {
        read_ps_records(listed, listing);
    } else if (ask_root(listed, listing)) {
        name_silent_hosts(listing, ps_record->host_count);
        return false;
    }
    return true;
}
