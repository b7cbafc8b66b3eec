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
static void place_each(const struct binding *bindings, int count, const char *cpus, unsigned allowed, int ranks,
                       unsigned *shares)
{
    struct cpu_mask mask = {0};
    for (int cpu = 0; cpu < CPUS; cpu++)
        if (allowed >> cpu & 1)
            cpus_add(&mask, cpu);
    struct binder *binder = binder_open_within(bindings, count, ranks, &mask);
    for (int rank = 0; rank < ranks; rank++) {
        bool bound = binder_choose(binder, rank, cpus, &mask);
        shares[rank] = 0;
        for (int cpu = 0; bound && cpu < CPUS; cpu++)
            shares[rank] |= (unsigned)cpus_have(&mask, cpu) << cpu;
    }
    binder_close(binder);
}

static void place_as(const struct binding *binding, const char *cpus, unsigned allowed, int ranks, unsigned *shares)
{
    place_each(binding, 1, cpus, allowed, ranks, shares);
}

static void place(unsigned allowed, int ranks, unsigned *shares)
{
    place_as(&(struct binding){.cpu_set = ""}, "", allowed, ranks, shares);
}

/* From KEY VALUE KEY VALUE..., with blanks between. A key that starts with ? is only suggested. */
static struct binding binding_of(const char *text)
{
    struct policy policy = {.binding.cpu_set = ""};
    char *copy = duplicate_text(text), *rest = copy;
    const char *suggested[4] = {0}, **next = suggested;
    for (const char *key; (key = strsep(&rest, " "));)
        if (*key == '?')
            policy_suggest(*next++ = key + 1, key, strsep(&rest, " "));
        else
            assert_null(policy_set(&policy, key, key, strsep(&rest, " ")));
    assert_null(policy_complete(&policy, true, "3,2"));
    while (next > suggested)
        policy_suggest(*--next, "", "");
    free(copy);
    return policy.binding;
}

static void policies_give_these_shares(void **state UNUSED)
{
    struct {
        const char *policy;
        unsigned shares[4];
    } cases[] = {
        {"bind_to none", {0}},
        {"bind_to core", {0x0101, 0x0202, 0x0404, 0x0808}},
        {"bind_to core:2", {0x0303, 0x0c0c, 0x3030, 0xc0c0}},
        {"bind_to hwthread", {0x0001, 0x0100, 0x0002, 0x0200}},
        {"bind_to socket", {0x0f0f, 0xf0f0, 0x0f0f, 0xf0f0}},
        {"bind_to l3cache", {0x0303, 0x0c0c, 0x3030, 0xc0c0}},
        {"map_by core bind_to hwthread", {0x0001, 0x0002, 0x0004, 0x0008}},
        {"map_by core bind_to package", {0x0f0f, 0x0f0f, 0x0f0f, 0x0f0f}},
        {"map_by socket", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"map_by NUMA bind_to core", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"map_by socket rank_by core bind_to core", {0x0101, 0x0202, 0x1010, 0x2020}},
        {"map_by pack rank_by FILL bind_to core", {0x0101, 0x0202, 0x1010, 0x2020}},
        {"map_by socket rank_by slot bind_to core", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"rank_by socket", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"map_by ppr:2:socket bind_to core", {0x0101, 0x0202, 0x1010, 0x2020}},
        {"map_by ppr:2:socket rank_by span bind_to core", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"map_by socket:PE=2", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"map_by socket:PE=3 bind_to core:overload", {0x0707, 0x7070, 0x0707, 0x7070}},
        {"map_by slot:pe=3:hwtcpus", {0x0103, 0x0604, 0x0818, 0x3020}},
        {"map_by :hwt map_by slot:pe=2:corecpus", {0x0303, 0x0c0c, 0x3030, 0xc0c0}},
        {"map_by :pe-list=2,5-7", {0x0404, 0x2020, 0x4040, 0x8080}},
        {"map_by :pe-list=0,7 bind_to none", {0x8181, 0x8181, 0x8181, 0x8181}},
        {"map_by PE-LIST=5,1-2:ORDERED", {0x2020, 0x0202, 0x0404, 0}},
        {"bind_to cpu-list:ordered cpu_set 7,0,3,2", {0x8080, 0x0101, 0x0808, 0x0404}},

        {"bind_to rr", {0x0001, 0x0002, 0x0004, 0x0008}},
        {"bind_to user:0+2,9,4-5", {0x0005, 0x0200, 0x0030, 0}},
        {"bind_to board", {0xffff, 0xffff, 0xffff, 0xffff}},
        {"bind_to l3ucache:2", {0x0f0f, 0xf0f0, 0x0f0f, 0xf0f0}},
        {"bind_to core map_by core:2", {0x0101, 0x0404, 0x1010, 0x4040}},
        {"bind_to core:2 map_by socket", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"bind_to core map_by l3cache:2", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"bind_to hwthread:3", {0x0103, 0x0604, 0x0818, 0x3020}},
        {"binding cpu:sockets", {0x0f0f, 0xf0f0, 0x0f0f, 0xf0f0}},

        {"binding domain=2", {0x0101, 0x0202, 0x1010, 0x2020}},
        {"binding domain=omp", {0x0103, 0x0604, 0x1030, 0x6040}},
        {"binding domain=1:compact", {0x0001, 0x0100, 0x0002, 0x0200}},
        {"binding domain=4:platform", {0x000f, 0x00f0, 0x0f00, 0xf000}},
        {"binding domain=2:scatter", {0x0011, 0x0022, 0x0044, 0x0088}},
        {"binding domain=12", {0x3f3f, 0x3f3f, 0x3f3f, 0x3f3f}},
        {"binding domain=[3,0xF0,100]", {0x0003, 0x00f0, 0x0100, 0x0003}},
        {"binding order=spread;domain=2", {0x0101, 0x0404, 0x1010, 0x4040}},
        {"binding domain=core;order=scatter", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"binding domain=2;order=range", {0x0101, 0x0202, 0x0404, 0x0808}},
        {"binding pin=off;domain=core", {0}},
        {"binding map=9,-1,2-3", {0x0200, 0, 0x0004, 0x0008}},
        {"binding map=9,2;cell=core", {0x0202, 0x0404, 0x0202, 0x0404}},
        {"binding map=scatter;cell=unit", {0x0001, 0x0010, 0x0002, 0x0020}},
        {"?pin_list allcores:map=bunch", {0x0101, 0x0202, 0x1010, 0x2020}},
        {"?pin_list 3 ?pin_domain socket", {0x0f0f, 0xf0f0, 0x0f0f, 0xf0f0}},
        {"?pin_exclude 0-3,8-11", {0x1010, 0x2020, 0x4040, 0x8080}},
        {"?cpu_mapping 0,2:9:4-7:1", {0x0005, 0x0200, 0x00f0, 0x0002}},
        {"?cpu_policy scatter", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"?cpu_level socket", {0x0f0f, 0x0f0f, 0x0f0f, 0x0f0f}},

        {"?pin no ?pin_domain core", {0}},
        {"?pin no bind_to core", {0x0101, 0x0202, 0x0404, 0x0808}},
        {"?bind_to core map_by socket", {0x0101, 0x1010, 0x0202, 0x2020}},
        {"?map_by socket map_by :oversubscribe", {0x0303, 0x3030, 0x0c0c, 0xc0c0}},
        {"?map_by socket map_by slot", {0x0303, 0x0c0c, 0x3030, 0xc0c0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct binding binding = binding_of(cases[i].policy);
        unsigned shares[4];
        place_as(&binding, "", 0xffff, 4, shares);
        for (int rank = 0; rank < 4; rank++)
            if (shares[rank] != cases[i].shares[rank])
                fail_msg("%s, rank %d: %#x", cases[i].policy, rank, shares[rank]);
    }
}

static void later_bindings_take_what_is_left(void **state UNUSED)
{
    struct binding bindings[] = {binding_of("map_by slot"), binding_of("width 3"), binding_of("map_by slot")};
    bindings[0].ranks = bindings[1].ranks = 1;
    unsigned shares[4];
    place_each(bindings, 3, "", 0xffff, 4, shares);
    assert_memory_equal(shares, ((unsigned[]){0x0101, 0x0e0e, 0x3030, 0xc0c0}), sizeof shares);
    bindings[1].ranks_before = 1;
    place_as(&bindings[1], "", 0xffff, 1, shares);
    assert_int_equal(shares[0], 0x3838);
}

static void put(const char *path, const char *text)
{
    char *command = format_text("mkdir -p $(dirname %s) && printf '%%b\\n' '%s' >%s", path, text, path);
    assert_int_equal(system(command), 0);
    free(command);
}

static void ranks_go_near_devices(void **state UNUSED)
{
    put("devices/a", "4-7,12-15");
    put("devices/b", "4-7,12-15");
    put("devices/c", "0-3,8-11");
    struct {
        const char *policy;
        unsigned shares[3];
    } cases[] = {{"bind_to gpu", {0xf0f0, 0xf0f0, 0x0f0f}},   {"bind_to ib2", {0x0f0f, 0x0f0f, 0x0f0f}},
                 {"bind_to gpu:3", {0xffff, 0xffff, 0xffff}}, {"map_by gpu bind_to core", {0x1010, 0x2020, 0x0101}},
                 {"map_by dist", {0xf0f0, 0xf0f0, 0xf0f0}},   {"map_by dist:span:device=a", {0xf0f0, 0x0f0f, 0xf0f0}},
                 {"map_by dist:pe=3", {0x7070, 0x8383}}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct binding binding = binding_of(cases[i].policy);
        assert_non_null(binding.devices);
        binding.devices = "devices/*";
        unsigned shares[3] = {0};
        place_as(&binding, "", 0xffff, cases[i].shares[2] ? 3 : 2, shares);
        assert_memory_equal(shares, cases[i].shares, sizeof shares);
    }
    assert_int_equal(system("rm -r devices"), 0);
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

static void a_cache_goes_by_its_first_cpu(void **state UNUSED)
{
    struct cpu_mask allowed = cpus_allowed(), one = {0};
    cpus_add(&one, sched_getcpu());
    assert_int_equal(sched_setaffinity(0, sizeof one, one.sets), 0);
    assert_int_equal(cpus_locality("none").cache, 0);
    char *path = format_text("l3/sys/devices/system/cpu/cpu%d/cache/index3/shared_cpu_list", sched_getcpu());
    put(path, "24-31,152-159");
    assert_int_equal(cpus_locality("l3").cache, 24);
    free(path);
    assert_int_equal(system("rm -r l3"), 0);
    assert_int_equal(sched_setaffinity(0, sizeof allowed, allowed.sets), 0);
}

int main(void)
{
    setenv("HWLOC_SYNTHETIC", MACHINE, 1);
    const struct CMUnitTest tests[] = {cmocka_unit_test(shares_follow_the_topology),
                                       cmocka_unit_test(shares_are_equal_and_apart_within_any_mask),
                                       cmocka_unit_test(policies_give_these_shares),
                                       cmocka_unit_test(a_full_package_is_passed_over),
                                       cmocka_unit_test(later_bindings_take_what_is_left),
                                       cmocka_unit_test(ranks_go_near_devices),
                                       cmocka_unit_test(listed_cores_are_found),
                                       cmocka_unit_test(a_cache_goes_by_its_first_cpu),
                                       cmocka_unit_test(the_tightest_quota_counts)};
#ifdef WITHOUT_HWLOC
    cmocka_set_test_filter("the_tightest_quota_counts");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
