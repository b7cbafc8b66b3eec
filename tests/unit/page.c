/* The profile's page for thousands of ranks is small, and shows the one rank that differs. With an argument, the pages
 * stay in the working directory. */
#include "launcher/monitor/page.h"

#include "base/clock.h"
#include "base/memory.h"
#include "job/link.h"
#include "launcher/monitor/details.h"
#include "launcher/monitor/report.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { ODD_RANK = 777, ODD_PEER = 5, ODD_BYTES = 1000000007, RANKS_PER_HOST = 128, BARRIER = 1, BROADCAST, NEIGHBORS };

static bool keeps_pages;

static void tell(int rank, struct details details)
{
    struct blob blob = serialize(pass_details, &details);
    details_add(rank, blob.bytes, blob.length);
    free(blob.bytes);
}

static void tell_meeting(int rank, int size, int site, int64_t began_ms, int64_t ended_ms, int flags)
{
    struct meeting meeting = {(uint64_t)site,
                              began_ms * MILLISECOND,
                              ended_ms * MILLISECOND,
                              MEETING_UNIT,
                              site,
                              size,
                              flags | MEETING_ARRIVES | MEETING_WAITS};
    struct site_detail detail = {site, CLASS_COLLECTIVE, 1, meeting.ended_at - meeting.began_at, 0, 0, "", "", ""};
    detail.longest = detail.time;
    (void)snprintf(detail.call, sizeof detail.call, "%s",
                   site == BARRIER     ? "MPI_Barrier"
                   : site == BROADCAST ? "MPI_Bcast"
                                       : "MPI_Neighbor_alltoall");
    tell(rank, (struct details){&detail, NULL, &meeting, 1, 0, 1});
}

static void tell_rank(struct launch *launch, int rank, int peers)
{
    int size = launch->map.size, arrival = rank == ODD_RANK ? 900 : 300 + rank * 37 % 100;
    struct rank_profile profile = {SECOND, (int64_t)(1000 - arrival) * MILLISECOND, {0}};
    struct blob blob = serialize(pass_rank_profile, &profile);
    report_on_message(launch, &(struct control_message){CONTROL_RANK_PROFILE, rank, .bytes = blob.bytes, blob.length});
    free(blob.bytes);

    /* In the last two, rank 9 comes later than the one that is waited for, but holds nobody up. */
    tell_meeting(rank, size, BARRIER, arrival, 901, 0);
    tell_meeting(rank, size, BROADCAST,
                 rank == 9   ? 951
                 : rank == 3 ? 950
                             : 910,
                 952, rank == 3 ? MEETING_IS_SOURCE : 0);
    tell_meeting(rank, size, NEIGHBORS, rank == 9 ? 981 : rank == 20 ? 980 : 960, 982, MEETING_OF_NEIGHBORS);
    struct tally *tallies = allocate((size_t)peers + 3, sizeof *tallies);
    tallies[0] = (struct tally){TALLY_SIZE, SIZES_TWO_SIDED, 4 + rank % 14, 1 + rank % 14, 8 << rank % 14};
    tallies[1] = (struct tally){TALLY_NEIGHBOR, 0, rank ^ 1, 1, 0};
    for (int i = 0; i < peers; i++)
        tallies[2 + i] =
            (struct tally){TALLY_SENT, 0, (rank + 1 + i * (peers > 9 ? 1 : 16 * i)) % size, 1, 4096 << i % 4};
    tallies[2 + peers] = (struct tally){TALLY_FETCHED, 0, ODD_RANK, 1, ODD_BYTES};
    tell(rank, (struct details){NULL, tallies, .tally_count = 2 + peers + (rank == ODD_PEER)});
    free(tallies);
}

/* In a process of its own, since a root has one job. */
static _Noreturn void write_page(const char *path, int size, int peers)
{
    int host_count = (size + RANKS_PER_HOST - 1) / RANKS_PER_HOST;
    struct launch launch = {.map = {&(struct stripe){0, 0, host_count, RANKS_PER_HOST}, 1, size},
                            .host_count = host_count,
                            .programs = &(struct plan_program){.command = (char *[]){"./solver", NULL}},
                            .program_count = 1,
                            .hosts = allocate_zeroed((size_t)host_count, sizeof *launch.hosts)};
    for (int host = 0; host < host_count; host++)
        launch.hosts[host].login.name = format_text("node%d", host);
    page_open(path, size);
    for (int rank = 0; rank < size; rank++)
        tell_rank(&launch, rank, peers);
    _exit(!page_write(&launch, NULL));
}

static void assert_late(const char *page, const char *call, const char *list)
{
    const char *late = strstr(strstr(page, call), "\"late\":");
    assert_memory_equal(late + strlen("\"late\":"), list, strlen(list));
}

static void check_page(const char *path, int size, int peers, const char *block)
{
    static char page[1 << 20];
    int status;
    pid_t writer = fork();
    if (!writer)
        write_page(path, size, peers);
    assert_true(waitpid(writer, &status, 0) == writer && status == 0);
    FILE *file = fopen(path, "re");
    size_t length = fread(page, 1, sizeof page - 1, file);
    page[length] = '\0';
    assert_true(feof(file) && fclose(file) == 0 && (keeps_pages || unlink(path) == 0));
    assert_non_null(strstr(page, block));
    assert_non_null(strstr(page, "[777,5,1000000007,1"));
    assert_late(page, "\"MPI_Barrier\"", "[[777,");
    assert_late(page, "\"MPI_Bcast\"", "[[3,");
    assert_late(page, "\"MPI_Neighbor_alltoall\"", "[[9,21000000],[20,20000000]]"); /* one neighbour waits for each */
}

static void keeps_each_pair_of_sparse_traffic(void **state UNUSED)
{
    check_page("sparse-1000.html", 1000, 6, "\"block\":1,");
    check_page("sparse-4096.html", 4096, 6, "\"block\":1,");
}

static void bins_dense_traffic(void **state UNUSED)
{
    check_page("dense-1000.html", 1000, 200, "\"block\":16,");
}

int main(int argc, char **argv UNUSED)
{
    keeps_pages = argc > 1;
    const struct CMUnitTest tests[] = {cmocka_unit_test(keeps_each_pair_of_sparse_traffic),
                                       cmocka_unit_test(bins_dense_traffic)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
