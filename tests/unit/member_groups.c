/* Collectives through shared memory on machines that this one is not: their results, how much they read from other
 * groups, and how often they wake. It gives the ranks their places itself, and so is linked with the internals, and
 * starts its own job. */
#include "base/activity.h"
#include "collective/shm_area.h"
#include "mpi/shm_collectives.h"
#include "transport/shared_memory.h"

#include <signal.h>

enum { RANKS = 19, MOST_RANKS = 256, PAGE = 4096 };

/* Ranks fill caches of `per_cache`, in blocks or in turns. */
struct machine {
    int size, per_cache, caches_per_node;
    bool in_turns;
};

static struct cpu_locality localities[MOST_RANKS];

static void place(struct machine machine)
{
    int caches = (machine.size - 1) / machine.per_cache + 1;
    for (int rank = 0; rank < machine.size; rank++) {
        int cache = machine.in_turns ? rank % caches : rank / machine.per_cache;
        localities[rank] = (struct cpu_locality){cache / machine.caches_per_node, cache};
    }
}

/* The bytes from `start` to `end` that `reader` gets from other nodes. */
static size_t read_from_afar(int reader, const struct holders *holders, size_t start, size_t end)
{
    size_t bytes = 0;
    for (size_t at = start; at < end && at < STAGING_BYTES; at += CACHE_LINE) {
        int holder = holder_at(holders, (int)(at / slice_bytes(holders, STAGING_BYTES)));
        bytes += localities[holder].node != localities[reader].node ? CACHE_LINE : 0;
    }
    return bytes;
}

/* A broadcast enters each other node once. */
static void check_groups(struct machine machine, int tiers, int width)
{
    static const int root = 0;
    size_t crossing = 0;
    int nodes = 0;
    place(machine);
    for (int rank = 0; rank < machine.size; rank++) {
        struct member_groups groups = member_groups_of(localities, machine.size, rank);
        CHECK_EQUAL(groups.tier_count, tiers);
        CHECK_EQUAL(groups.width, width);
        CHECK_EQUAL(localities[rank].node, localities[rank & -width].node);
        if (groups.reducers.position < groups.reducers.count)
            CHECK_EQUAL(holder_at(&groups.reducers, groups.reducers.position), rank);
        struct holders from = {&root, 1, 0};
        for (int tier = 0; tier < tiers; from = groups.tiers[tier++]) {
            size_t each = slice_bytes(&groups.tiers[tier], STAGING_BYTES), position = groups.tiers[tier].position;
            CHECK_EQUAL(holder_at(&groups.tiers[tier], (int)position), rank);
            crossing += read_from_afar(rank, &from, position * each, (position + 1) * each);
        }
        crossing += read_from_afar(rank, &from, 0, STAGING_BYTES);
        nodes = (int)max64(nodes, localities[rank].node + 1);
        free(groups.memory);
    }
    CHECK_EQUAL(crossing, (nodes - 1) * STAGING_BYTES);
}

static void regroup(struct shm_area *area, struct machine machine)
{
    place(machine);
    free(area->groups.memory);
    area->groups = member_groups_of(localities, RANKS, world_rank);
}

static volatile sig_atomic_t faults;

static void count_fault(int number UNUSED, siginfo_t *info, void *context UNUSED)
{
    faults++;
    if (mprotect((void *)((uintptr_t)info->si_addr & -(uintptr_t)PAGE), PAGE, PROT_READ) != 0)
        _exit(1);
}

static void protect_far_half(const struct shm_area *area, int protection)
{
    for (int rank = 0; rank < RANKS; rank++) {
        void *first = (void *)((uintptr_t)(area->members[rank].staging + PAGE) & -(uintptr_t)PAGE);
        if (rank / 12 != world_rank / 12)
            CHECK_EQUAL(mprotect(first, (size_t)2 * STAGING_BYTES - PAGE, protection), 0);
    }
}

/* How many pages all ranks together read across the line between ranks 11 and 12. */
static int pages_from_afar(struct shm_area *area, enum call call, int per_node)
{
    regroup(area, (struct machine){RANKS, per_node, 1, false});
    struct sigaction usual;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = count_fault, .sa_flags = SA_SIGINFO}, &usual);
    faults = 0;
    protect_far_half(area, PROT_NONE);
    check_one(MPI_COMM_WORLD, call, 16000, false);
    protect_far_half(area, PROT_READ | PROT_WRITE);
    sigaction(SIGSEGV, &usual, NULL);
    int pages = faults;
    MPI_Allreduce(MPI_IN_PLACE, &pages, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return pages;
}

/* The ranks come one by one. Were each to wake all before it, that would be RANKS / 2 times for each. */
static void check_wake_ups(struct shm_area *area, int radix)
{
    MPI_Comm other;
    int rank;
    /* No other test has enough ranks for a split to sort them by qsort. */
    MPI_Comm_split(MPI_COMM_WORLD, 0, -(world_rank / 2), &other);
    MPI_Comm_rank(other, &rank);
    CHECK_EQUAL(rank, world_rank == RANKS - 1 ? 0 : RANKS - 2 - world_rank / 2 * 2 + world_rank % 2);
    MPI_Barrier(other);
    area->radix = radix;
    uint64_t before = activity.signals_sent;
    sleep_microseconds(3000L * world_rank);
    MPI_Barrier(MPI_COMM_WORLD);
    int rings = (int)(activity.signals_sent - before);
    MPI_Allreduce(MPI_IN_PLACE, &rings, 1, MPI_INT, MPI_SUM, other);
    CHECK(rings <= 4 * RANKS, "%d wake-ups with radix %d", rings, radix);
    MPI_Comm_free(&other);
}

/* The root leaves the copying to the others, unless the kernel refuses. */
static void check_root_is_spared(const struct shm_area *area)
{
    uint64_t address = (uintptr_t)&round_number;
    int copy;
    MPI_Bcast(&address, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    bool may_copy =
        world_rank && shared_memory_kernel_copy(area->members[0].member, &copy, address, sizeof copy, false);
    uint64_t before = activity.kernel_copy_bytes;
    check_one(MPI_COMM_WORLD, ROOTED, 1900, false);
    CHECK_EQUAL(activity.kernel_copy_bytes - before, may_copy ? 2 * LONG_BLOCK * sizeof(double) : 0);
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        check_groups((struct machine){64, 64, 1, false}, 0, 1);
        check_groups((struct machine){256, 8, 4, false}, 2, 8);
        check_groups((struct machine){112, 56, 1, false}, 1, 8);
        check_groups((struct machine){96, 6, 4, false}, 2, 8);
        check_groups((struct machine){100, 8, 16, false}, 1, 8);
        check_groups((struct machine){32, 2, 8, false}, 1, 16);
        check_groups((struct machine){128, 8, 8, true}, 2, 8);
        check_groups((struct machine){128, 64, 1, true}, 1, 1);
        /* mpiexec would take it for a program that is linked to another MPI. */
        return execlp("mpiexec", "mpiexec", "-n", "19", "--set", "crowded=no", "--set", "spin_time=0", "sh", "-c",
                      "exec \"$0\" rank", argv[0], NULL);
    }
    test_start();
    while (!comm_world->area)
        MPI_Barrier(MPI_COMM_WORLD);
    struct shm_area *area = comm_world->area;
    for (int call = ALLREDUCE; call <= ALLGATHER && getpagesize() == PAGE; call++) {
        int flat = pages_from_afar(area, call, RANKS), grouped = pages_from_afar(area, call, 12);
        CHECK(grouped > 0 && 2 * grouped < flat, "call %d reads %d pages from afar, and %d with no groups", call,
              grouped, flat);
    }
    for (round_number = 0; round_number < scaled(60); round_number++) {
        int per_cache = 4 + random_below(round_number % 2 ? 15 : 2);
        regroup(area, (struct machine){RANKS, per_cache, 1 + random_below(3), random_below(4) == 0});
        int call = random_below(REDUCE + 1), count = random_below(MOST);
        check_one(MPI_COMM_WORLD, call, count, random_below(2));
    }
    check_root_is_spared(area);
    check_wake_ups(area, 8);
    check_wake_ups(area, 32);
    return test_finish();
}
