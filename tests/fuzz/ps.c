/* What `tutti ps` reads: a ps record in the first piece, and then the messages of the job's root. */
#include "cli/ps/ps.h"
#include "base/memory.h"
#include "cli/ps/ps_jobs.h"
#include "fuzz/tree.h"
#include "job/link.h"

#include <sys/socket.h>

/* The rows of a larger job only take longer. */
enum { RANKS_SHOWN = 10000 };

static struct listed_process process = {.usage.pid = 1};

MOCK(ps_find_jobs);
struct listed_job *__wrap_ps_find_jobs(int *count)
{
    static struct listed_job listed = {"1", process.ps_record.command, &process, 1};
    *count = 1;
    return &listed;
}

static void feed(void)
{
    struct bytes piece;
    uint8_t wants_json;
    char file[PS_RECORD_BYTES] = "";
    int ends[2];
    next_piece(&piece);
    take(&piece, &wants_json, 1);
    take(&piece, file, sizeof file);
    if (!ps_record_decode(file, &process.ps_record)) {
        say("no record");
        return;
    }
    REQUIRE(process.ps_record.size <= RANKS_MAX && process.ps_record.host_count <= RANKS_MAX);
    if (process.ps_record.size > RANKS_SHOWN)
        return;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    mocks.connection = ends[0];
    for (struct frame_start start; next_piece(&piece); send_frame(ends[1], start, piece))
        take(&piece, &start, sizeof start);
    shutdown(ends[1], SHUT_WR);
    char *arguments[] = {"1", wants_json % 2 ? "--json" : NULL, NULL};
    ps_run(arguments + 1);
    say("status %d", ps_run(arguments));
}

static const struct wait_report waiting = {WAIT_ASLEEP, .call = "MPI_\xc3\xa9\"\n", .subject = "for\xf0\x9f"};

static void put_ps_record(bool wants_json, enum ps_record_role kind, int size)
{
    put(&wants_json, 1),
        put_object(pass_ps_record,
                   &(struct ps_record){kind, 1, size, 1, .wait_report = waiting, .command = "x \xe2\x82\xac"}),
        cut();
}

static void samples(void)
{
    for (int wants_json = 0; wants_json < 2; wants_json++) {
        put_ps_record(wants_json, ROLE_ROOT, 1), put_tree_frame((struct frame_start){.kind = PS_HOST}, "h", 1);
        put_tree_object((struct frame_start){.kind = PS_WAIT}, pass_wait_report, &waiting);
        put_tree_object((struct frame_start){.kind = PS_USAGE}, pass_usage, &(struct usage){.pid = 1});
        sample("status 0");
        put_ps_record(wants_json, ROLE_RANK, 2), sample("status 0");
    }
    put_ps_record(false, ROLE_AGENT, 2), sample("there");
    put_ps_record(false, ROLE_RANK, INT32_MAX), sample("no record");
    put_ps_record(false, ROLE_ROOT, 1), put_tree_frame((struct frame_start){.kind = UINT8_MAX}, "", 0);
    sample("no control message");
}

FUZZ_TARGET(ps, feed, samples, .forks = true)
