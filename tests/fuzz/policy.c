/* The values of the placement options, as far as the CPUs of each rank. */
#include "launcher/plan/policy.h"
#include "base/memory.h"
#include "fuzz/mocks.h"
#include "launcher/plan/nearest_gpu.h"

/* The pieces are keys, by their first byte, each with its value. */
static void feed(void)
{
    static const char *const keys[] = {"map_by",   "rank_by",  "bind_to",    "binding",     "cpu_set",    "membind",
                                       "per_host", "pin_list", "pin_domain", "pin_exclude", "cpu_mapping"};
    struct policy policy = {.binding.cpu_set = ""};
    char *problem = NULL;
    for (const char *text; !problem && (text = next_text()) && *text;)
        problem = policy_set(&policy, keys[(unsigned char)(*text - 'a') % COUNT_OF(keys)], "it", text + 1);
    problem = problem ? problem : policy_complete(&policy, false, "2");
    if (problem) {
        say("%s", problem);
        return;
    }
    struct blob sent = serialize(pass_binding, &policy.binding);
    struct binding got = {0};
    REQUIRE(deserialize(pass_binding, &got, sent.bytes, sent.length));
    setenv("HWLOC_SYNTHETIC", "package:2 core:3 pu:2", 1);
    struct cpu_mask allowed = {0}, share;
    for (int cpu = 1; cpu < 12; cpu++)
        cpus_add(&allowed, cpu);
    say("valid");
    const struct binder *binder = binder_open_within(&got, 1, 5, &allowed);
    for (int rank = 0; rank < 5; rank++)
        REQUIRE(!binder_choose(binder, rank, "", &share) || (cpus_count(&share) && !cpus_have(&share, 0)));
}

static void samples(void)
{
    put_text("appr:2:socket:PE=1,span"), cut(), put_text("bnuma:span"), cut(), put_text("ccore:overload"),
        sample("valid");
    put_text("ape-list=1,2-3:ordered"), cut(), put_text("finterleave:0-1"), sample("valid");
    put_text("acore:2"), cut(), put_text("chwthread:3"), cut(), put_text("e0:1;1:*"), sample("valid");
    put_text("ddomain=omp:scatter;order=range;cell=unit;pin=on"), cut(), put_text("j3"), sample("valid");
    put_text("i[6,0xf0]"), cut(), put_text("hall:map=spread"), sample("valid");
    put_text("cuser:1+2,-1"), cut(), put_text("k1,2:3-4"), sample("valid");
    put_text("adist:span:device=x"), cut(), put_text("cgpu1"), sample("valid");
    put_text("h0-8191,0"), sample("it takes");
    put_text("ape-list=*:ordered"), sample("plain list");
}

FUZZ_TARGET(policy, feed, samples, .forks = true)

/* The pieces are the CUDA_VISIBLE_DEVICES of three ranks, on a host whose kernel lists no GPU. */
static void feed_gpus(void)
{
    struct gpu_assignment ranks[3] = {0};
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        ranks[i].visible = next_text();
    char *problem = nearest_gpu_assign("/dev/null", ranks, COUNT_OF(ranks));
    for (size_t i = 0; !problem && i < COUNT_OF(ranks); i++)
        REQUIRE(*ranks[i].name && strstr(ranks[i].visible, ranks[i].name));
    say("%s", problem ? problem : ranks[2].name);
    free(problem);
}

static void gpu_samples(void)
{
    put_text("0,1"), cut(), put_text("GPU-a, 0,-1"), cut(), put_text("0,MIG-b/1/2"), sample("MIG-b/1/2");
    put_text("GPU-%0200d", 1), sample("no GPU in");
}

FUZZ_TARGET(visible_gpus, feed_gpus, gpu_samples)
