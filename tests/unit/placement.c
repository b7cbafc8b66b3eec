/* Binding on a made-up machine, and quotas in made-up cgroups. */
#include "launcher/plan/policy.h"

#include "base/memory.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Two sockets of four cores, cached in pairs. As on most machines, CPU c and CPU c + 8 are the threads of core c. */
enum { CORES = 8, CPUS = 16 };
#define MACHINE "package:2 [numa] l3:2 core:2 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)"

static unsigned cores_of(unsigned cpus)
{
    return (cpus | cpus >> CORES) & ((1U << CORES) - 1);
}

/* Sets of CPUs are bits here. An unbound rank gets none. */
static void place_as(const struct binding *binding, const char *cpus, unsigned allowed, int ranks, unsigned *shares)
{
    struct cpu_mask mask = {0};
    for (int cpu = 0; cpu < CPUS; cpu++)
        if (allowed >> cpu & 1)
            cpus_add(&mask, cpu);
    struct binder *binder = binder_open_within(binding, 1, ranks, &mask);
    for (int rank = 0; rank < ranks; rank++) {
        bool bound = binder_choose(binder, rank, cpus, &mask);
        shares[rank] = 0;
        for (int cpu = 0; bound && cpu < CPUS; cpu++)
            shares[rank] |= (unsigned)cpus_have(&mask, cpu) << cpu;
    }
    binder_close(binder);
}

static void place(unsigned allowed, int ranks, unsigned *shares)
{
    place_as(&(struct binding){.cpu_set = ""}, "", allowed, ranks, shares);
}

static void policies_give_these_shares(void **state UNUSED)
{
    struct {
        const char *map_by, *rank_by, *bind_to;
        unsigned shares[4];
    } cases[] = {
        {"", "", "none", {0}},
        {"", "", "core", {0x0101, 0x0202, 0x0404, 0x0808}},
        {"", "", "core:2", {0x0303, 0x0c0c, 0x3030, 0xc0c0}},
        {"", "", "hwthread", {0x0001, 0x0100, 0x0002, 0x0200}},
        {"", "", "socket", {0x0f0f, 0xf0f0, 0x0f0f, 0xf0f0}},
        {"", "", "l3cache", {0x0303, 0x0c0c, 0x3030, 0xc0c0}},
        {"core", "", "hwthread", {0x0001, 0x0002, 0x0004, 0x0008}},
        {"core", "", "package", {0x0f0f, 0x0f0f, 0x0f0f, 0x0f0f}},
        {"socket", "", "", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"NUMA", "", "core", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"socket", "core", "core", {0x0101, 0x0202, 0x1010, 0x2020}},
        {"", "socket", "", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"ppr:2:socket", "", "core", {0x0101, 0x0202, 0x1010, 0x2020}},
        {"socket:PE=2", "", "", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"slot:pe=3:hwtcpus", "", "", {0x0103, 0x0604, 0x0818, 0x3020}},
        {":pe-list=2,5-7", "", "", {0x0404, 0x2020, 0x4040, 0x8080}},
        {":pe-list=0,7", "", "none", {0x8181, 0x8181, 0x8181, 0x8181}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy policy = {.binding.cpu_set = ""};
        assert_null(policy_set(&policy, "map_by", "", cases[i].map_by));
        assert_true(!*cases[i].rank_by || !policy_set(&policy, "rank_by", "", cases[i].rank_by));
        assert_null(policy_set(&policy, "bind_to", "", cases[i].bind_to));
        assert_null(policy_complete(&policy, false, NULL));
        unsigned shares[4];
        place_as(&policy.binding, "", 0xffff, 4, shares);
        for (int rank = 0; rank < 4; rank++)
            if (shares[rank] != cases[i].shares[rank])
                fail_msg("case %zu, rank %d: %#x", i, rank, shares[rank]);
    }
}

static void a_full_package_is_passed_over(void **state UNUSED)
{
    unsigned shares[4];
    place_as(&(struct binding){.map_by = LEVEL_PACKAGE, .bind_to = LEVEL_CORE, .cpu_set = ""}, "", 0xf1, 4, shares);
    assert_memory_equal(shares, ((unsigned[]){0x01, 0x10, 0x20, 0x40}), sizeof shares);
}

static void listed_cores_are_found(void **state UNUSED)
{
    const char *lists[] = {"1-2,7", "1:0,2", "0:3;1:*", "*"};
    const unsigned expected[] = {0x8686, 0x5050, 0xf8f8, 0xffff};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        unsigned share;
        place_as(&(struct binding){.map_by = LEVEL_NONE, .cpu_set = ""}, lists[i], 0xffff, 1, &share);
        assert_int_equal(share, expected[i]);
    }
}

static void shares_follow_the_topology(void **state UNUSED)
{
    unsigned shares[CPUS];
    place(0xffff, 2, shares);
    assert_memory_equal(shares, ((unsigned[]){0x0f0f, 0xf0f0}), 2 * sizeof *shares);
    place(0xffff, 3, shares);
    assert_memory_equal(shares, ((unsigned[]){0x0303, 0x0c0c, 0x6060}), 3 * sizeof *shares);
    place(0xffff, 16, shares);
    assert_memory_equal(shares, ((unsigned[]){0x0001, 0x0100, 0x0002, 0x0200}), 4 * sizeof *shares);
}

static void check_shares(unsigned allowed, int ranks)
{
    unsigned shares[CPUS + 1], taken = 0;
    int cpus = __builtin_popcount(allowed), cores = __builtin_popcount(cores_of(allowed));
    place(allowed, ranks, shares);
    for (int rank = 0; rank < ranks; rank++) {
        unsigned share = shares[rank];
        assert_int_equal(share & (taken | ~allowed), 0);
        taken |= share;
        if (ranks == 1 || ranks > cpus) {
            assert_int_equal(share, 0);
        } else if (ranks > cores) {
            assert_int_equal(__builtin_popcount(share), cpus / ranks);
        } else {
            assert_int_equal(__builtin_popcount(cores_of(share)), cores / ranks);
            assert_int_equal(share, (cores_of(share) | cores_of(share) << CORES) & allowed);
        }
    }
}

static void shares_are_equal_and_apart_within_any_mask(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= 100; seed++) {
        uint64_t bits = mix64(seed);
        unsigned allowed = (seed % 2 ? bits : bits & bits >> 16 & bits >> 32) & 0xffff;
        for (int ranks = 1; allowed && ranks <= CPUS + 1; ranks++)
            check_shares(allowed, ranks);
    }
}

static void put(const char *path, const char *text)
{
    char *command = format_text("mkdir -p $(dirname %s) && printf '%%b\\n' '%s' >%s", path, text, path);
    assert_int_equal(system(command), 0);
    free(command);
}

static void the_tightest_quota_counts(void **state UNUSED)
{
    assert_true(isinf(cpus_quota("none")));

    put("v2/proc/self/cgroup", "0::/a/b");
    put("v2/sys/fs/cgroup/a/b/cpu.max", "max 100000");
    assert_true(isinf(cpus_quota("v2")));
    put("v2/sys/fs/cgroup/a/cpu.max", "150000 100000");
    put("v2/sys/fs/cgroup/cpu.max", "400000 100000");
    assert_true(cpus_quota("v2") == 1.5);

    put("v1/proc/self/cgroup", "3:cpuset:/other\\n2:cpu,cpuacct:/unseen/container\\n0::/");
    put("v1/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000");
    put("v1/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "50000");
    put("v1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
    put("v1/sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000");
    assert_true(isinf(cpus_quota("v1")));
    put("v1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000");
    assert_true(cpus_quota("v1") == 2);
    assert_int_equal(system("rm -r v1 v2"), 0);
}

int main(void)
{
    setenv("HWLOC_SYNTHETIC", MACHINE, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_follow_the_topology), cmocka_unit_test(shares_are_equal_and_apart_within_any_mask),
        cmocka_unit_test(policies_give_these_shares), cmocka_unit_test(a_full_package_is_passed_over),
        cmocka_unit_test(listed_cores_are_found),     cmocka_unit_test(the_tightest_quota_counts)};
#ifdef WITHOUT_HWLOC
    cmocka_set_test_filter("the_tightest_quota_counts");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
