/* --gpu-bind on made-up hosts: a rank gets a GPU that it may use, none is nearer, and equally near ones share evenly.
 */
#include "launcher/plan/nearest_gpu.h"

#include "base/memory.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

enum { ROUNDS = 20, NODES = 4, GPUS = 6, RANKS = 9 };

static uint64_t seed;
static struct made_gpu {
    char address[32], uuid[48];
    int node, number; /* the latter as CUDA counts, or -1 if it is withheld */
    bool has_uuid;
} made[GPUS];

static int draw(int below)
{
    return (int)(mix64(++seed) % (uint64_t)below);
}

/* Takes over `path`. */
static void put(char *path, const char *text)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
    free(path);
}

static int remove_one(const char *path, const struct stat *facts UNUSED, int kind UNUSED, struct FTW *walk UNUSED)
{
    return remove(path);
}

static int remove_host(void **state UNUSED)
{
    nftw("host", remove_one, 8, FTW_DEPTH);
    return 0;
}

/* Two packages of two nodes. CPU i is on node i. */
static int distance(int a, int b)
{
    return a == b ? 10 : a / 2 == b / 2 ? 12 : 32;
}

static void make_nodes(void)
{
    char row[32];
    for (int node = 0; node < NODES; node++) {
        (void)snprintf(row, sizeof row, "%d %d %d %d\n", distance(node, 0), distance(node, 1), distance(node, 2),
                       distance(node, 3));
        put(format_text("host/sys/devices/system/node/node%d/distance", node), row);
        put(format_text("host/sys/devices/system/node/node%d/cpu%d", node, node), "");
    }
}

/* Minor numbers run against the order of the bus, as they may. */
static void make_gpu(int i, struct made_gpu gpu, const char *model)
{
    char text[400];
    (void)snprintf(gpu.address, sizeof gpu.address, "0000:%02x:00.0", 0x07 + 0x29 * i);
    (void)snprintf(gpu.uuid, sizeof gpu.uuid, "GPU-a%x34abcd-0000-1111-2222-333344445555", 9 - i);
    bool is_excluded = gpu.number < 0 && draw(2);
    (void)snprintf(text, sizeof text,
                   "Model: \t\t %s\nIRQ:   \t\t 205\nGPU UUID: \t %s\nBus Location: \t %s\nDevice Minor: \t %d\n"
                   "GPU Excluded:\t %s\n",
                   model, gpu.has_uuid ? gpu.uuid : "GPU-?\?\?\?\?\?\?\?", gpu.address, GPUS - i,
                   is_excluded ? "Yes" : "No");
    put(format_text("host/proc/driver/nvidia/gpus/%s/information", gpu.address), text);
    (void)snprintf(text, sizeof text, "%d\n", gpu.node);
    put(format_text("host/sys/bus/pci/devices/%s/numa_node", gpu.address), text);
    if (gpu.number >= 0 || is_excluded)
        put(format_text("host/dev/nvidia%d", GPUS - i), "");
    made[i] = gpu;
}

static int gpu_named_by(const struct gpu_assignment *rank)
{
    for (int i = 0; i < GPUS; i++) {
        char number[16];
        (void)snprintf(number, sizeof number, "%d", made[i].number);
        if (strcmp(rank->name, rank->by_pci_order ? number : made[i].uuid) == 0) {
            assert_string_equal(rank->address, made[i].address);
            assert_int_equal(rank->by_pci_order, !made[i].has_uuid);
            return i;
        }
    }
    fail_msg("no GPU is called %s", rank->name);
    return 0;
}

static int distance_from(const struct gpu_assignment *rank, int gpu)
{
    int least = 99;
    for (int node = 0; node < NODES; node++)
        if (cpus_have(&rank->cpus, node))
            least = (int)min64(least, distance(node, made[gpu].node));
    return least;
}

static void check_random_host(void)
{
    bool is_allowed[GPUS], has_list = draw(2), has_any = false;
    char *visible = NULL;
    make_nodes();
    for (int i = 0, counted = 0; i < GPUS; i++) {
        make_gpu(i, (struct made_gpu){.node = draw(NODES), .number = draw(4) ? counted++ : -1, .has_uuid = draw(3)},
                 "A");
        has_any |= is_allowed[i] = made[i].number >= 0 && (!has_list || draw(3));
        if (is_allowed[i] && made[i].has_uuid && draw(2))
            append_text(&visible, "%.*s,", 6 + draw(40), made[i].uuid);
        else if (is_allowed[i])
            append_text(&visible, "%d,", made[i].number);
    }
    append_text(&visible, "%s", (const char *[]){"", "-1,0", "6,0", "x,0"}[draw(4)]);

    struct gpu_assignment ranks[RANKS] = {0};
    int count = 1 + draw(RANKS), span = 1 << draw(3), load[GPUS] = {0};
    for (int i = 0; i < count; i++) {
        ranks[i].visible = has_list ? visible : NULL;
        for (int first = draw(NODES) / span * span, cpu = first; cpu < first + span; cpu++)
            cpus_add(&ranks[i].cpus, cpu);
    }
    char *problem = nearest_gpu_assign("host", ranks, count);
    assert_int_equal(!problem, has_any);
    for (int i = 0; has_any && i < count; i++)
        load[gpu_named_by(&ranks[i])]++;
    for (int i = 0; has_any && i < count; i++) {
        int own = gpu_named_by(&ranks[i]);
        assert_true(is_allowed[own]);
        for (int other = 0; other < GPUS; other++) {
            int further = distance_from(&ranks[i], other) - distance_from(&ranks[i], own);
            assert_true(!is_allowed[other] || further > 0 || (further == 0 && load[own] <= load[other] + 1));
        }
    }
    free(problem);
    free(visible);
}

static void random_hosts_are_dealt_out_well(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        check_random_host();
        remove_host(state);
    }
}

/* Two ranks on node 3. `expected` is their names, or a part of the message. */
static void expect(const char *visible, const char *order, const char *expected)
{
    struct gpu_assignment ranks[2] = {{.visible = visible, .order = order}};
    cpus_add(&ranks[0].cpus, 3);
    ranks[1] = ranks[0];
    char *problem = nearest_gpu_assign("host", ranks, 2);
    char *text = problem ? problem : format_text("%.6s %.6s", ranks[0].name, ranks[1].name);
    if (!strstr(text, expected))
        fail_msg("'%s' lacks '%s'", text, expected);
    free(text);
}

static void what_cannot_be_placed_keeps_its_name(void **state UNUSED)
{
    expect(NULL, NULL, "no NVIDIA GPU");
    expect("3, 1", NULL, "3 1");
    make_nodes();
    make_gpu(0, (struct made_gpu){.node = 0, .number = 0, .has_uuid = true}, "slow");
    make_gpu(1, (struct made_gpu){.node = 3, .number = 1, .has_uuid = true}, "fast");
    expect(NULL, NULL, "GPU-a8 GPU-a8");
    expect("0,1", NULL, "0 1");
    expect("0,1", "PCI_BUS_ID", "GPU-a8 GPU-a8");
    expect("MIG-aa,MIG-bb", NULL, "MIG-aa MIG-bb");
    expect("GPU-a", NULL, "no GPU in CUDA_VISIBLE_DEVICES='GPU-a'");
    expect("", NULL, "no GPU in CUDA_VISIBLE_DEVICES=''");
}

int main(void)
{
    const char *given = getenv("SEED");
    seed = given ? mix64(strtoull(given, NULL, 10)) : 0;
    const struct CMUnitTest tests[] = {cmocka_unit_test_teardown(random_hosts_are_dealt_out_well, remove_host),
                                       cmocka_unit_test_teardown(what_cannot_be_placed_keeps_its_name, remove_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
