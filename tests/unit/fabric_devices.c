/* The choice among made-up devices of the fabric, and the environment in which they open. */
#ifdef WITHOUT_LIBFABRIC
int main(void)
{
    return 77;
}
#else
#include "base/memory.h"
#include "base/settings.h"
#include "transport/fabric/fabric_endpoint.h"
#include "transport/fabric/fabric_environment.h"

#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

enum { NODES = 4, CPUS_PER_NODE = 4 };

static struct device {
    struct fi_info info;
    struct fi_fabric_attr fabric;
    struct fi_domain_attr domain;
    struct fi_ep_attr endpoint;
    struct fid_nic nic;
    struct fi_link_attr link;
    struct fi_bus_attr bus;
    struct sockaddr_in address;
} devices[8];
static int device_count;

/* Takes the path. */
static void write_file(char *path, int number, const char *text)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%d %s\n", number, text);
    fclose(file);
    free(path);
}

/* Two sockets of two nodes. */
static int make_machine(void **state UNUSED)
{
    static const char *const distances[NODES] = {"12 32 32", "10 32 32", "32 10 12", "32 12 10"};
    for (int cpu = 0; cpu < NODES * CPUS_PER_NODE; cpu++) {
        int node = cpu / CPUS_PER_NODE;
        write_file(format_text("./sys/devices/system/node/node%d/cpu%d", node, cpu), 0, "");
        write_file(format_text("./sys/devices/system/node/node%d/distance", node), (int[]){10, 12, 32, 32}[node],
                   distances[node]);
    }
    device_count = 0;
    *settings.interfaces = '\0';
    settings.transports = TRANSPORT_SHM | TRANSPORT_TCP | TRANSPORT_FABRIC;
    return unsetenv("FI_PROVIDER");
}

static struct device *add(const char *provider, const char *network, const char *name, int node)
{
    struct device *device = &devices[device_count];
    *device = (struct device){.info = {.fabric_attr = &device->fabric,
                                       .domain_attr = &device->domain,
                                       .ep_attr = &device->endpoint,
                                       .nic = &device->nic},
                              .fabric = {.name = (char *)network, .prov_name = (char *)provider},
                              .domain.name = (char *)name,
                              .endpoint.max_msg_size = 1 << 30,
                              .nic = {.link_attr = &device->link, .bus_attr = &device->bus}};
    if (device_count++)
        device[-1].info.next = &device->info;
    write_file(format_text("./sys/class/infiniband/%s/device/numa_node", name), node, "");
    return device;
}

static void put_on_loopback(struct device *device)
{
    device->address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    device->info.src_addr = &device->address;
    device->info.addr_format = FI_SOCKADDR_IN;
}

/* A node of -1 means that the rank is not bound. */
static const char *choice(int local_rank, int node)
{
    struct card card = {.address_count = 1};
    inet_pton(AF_INET6, "::ffff:127.0.0.1", card.addresses);
    struct cpu_mask cpus = {0};
    for (int cpu = 0; cpu < NODES * CPUS_PER_NODE; cpu++)
        if (node < 0 || cpu == node * CPUS_PER_NODE + local_rank % CPUS_PER_NODE)
            cpus_add(&cpus, cpu);
    job.local_rank = local_rank;
    bool is_filtered;
    const struct fi_info *info = device_choose(&devices[0].info, &card, &cpus, ".", &is_filtered);
    return info ? device_name(info) : is_filtered ? "filtered" : "none";
}

static const char *choice_with(const char *interfaces)
{
    snprintf(settings.interfaces, sizeof settings.interfaces, "%s", interfaces);
    return choice(0, -1);
}

static void a_rank_takes_its_nearest(void **state UNUSED)
{
    add("verbs;ofi_rxm", "IB", "mlx5_0", 1);
    add("verbs;ofi_rxm", "IB", "mlx5_1", 0)->bus = (struct fi_bus_attr){FI_BUS_PCI, {{0, 0xc1, 0, 1}}};
    write_file(duplicate_text("./sys/bus/pci/devices/0000:c1:00.1/numa_node"), 3, "");
    for (int node = 0; node < NODES; node++)
        for (int rank = 0; rank < 4; rank++)
            assert_string_equal(choice(rank, node), node < 2 ? "mlx5_0" : "mlx5_1");
    assert_string_not_equal(choice(0, -1), choice(1, -1));
}

static void ranks_spread_over_equally_near_ones(void **state UNUSED)
{
    add("verbs;ofi_rxm", "IB", "a", 0);
    add("verbs;ofi_rxm", "IB", "a", 0); /* its second address */
    add("verbs;ofi_rxm", "IB", "far", 2);
    add("verbs;ofi_rxm", "IB", "b", 0);
    for (int stride = 1; stride <= 4; stride *= 2) {
        int counts[2] = {0};
        for (int i = 0; i < 8; i++)
            counts[*choice(i * stride, 0) == 'b'] += *choice(i * stride, 0) != 'f';
        assert_int_equal(counts[0], 4);
        assert_int_equal(counts[1], 4);
    }
}

static void a_slower_or_different_one_is_passed_over(void **state UNUSED)
{
    add("psm3", "RoCE-10.0.0.0/8", "psm", 0)->link.speed = 100;
    add("verbs;ofi_rxm", "IB", "slow", 0)->link.speed = 25;
    add("verbs;ofi_rxm", "IB", "fast", 2)->link = (struct fi_link_attr){.speed = 100, .network_type = "InfiniBand"};
    add("verbs;ofi_rxm", "IB", "other", 0)->link = (struct fi_link_attr){.speed = 100, .network_type = "Ethernet"};
    for (int rank = 0; rank < 4; rank++)
        assert_string_equal(choice(rank, 0), "fast");
}

static void the_setting_interfaces_filters_hardware(void **state UNUSED)
{
    put_on_loopback(add("verbs;ofi_rxm", "IB", "mlx5_0", 0));
    devices[0].address.sin_addr.s_addr = htonl(INADDR_BROADCAST); /* of no interface */
    put_on_loopback(add("verbs;ofi_rxm", "IB", "mlx5_1", 0));
    add("verbs;ofi_rxd", "IB", "mlx5_1", 0); /* with no address */
    for (const char *const *list = (const char *[]){"lo", "l*", "127.0.0.0/8", "^mlx5_0", "eth9,mlx5_1", NULL}; *list;
         list++)
        assert_string_equal(choice_with(*list), "mlx5_1");
    assert_string_equal(choice_with("eth9"), "filtered");
    assert_string_equal(choice_with("mlx5_*,^lo,^mlx5_0"), "filtered");
}

static void a_routable_address_is_preferred(void **state UNUSED)
{
    struct sockaddr_in6 link_local = {.sin6_family = AF_INET6, .sin6_addr.s6_addr = {0xfe, 0x80, [15] = 1}};
    add("verbs;ofi_rxm", "IB", "bare", 0)->info.addr_format = FI_SOCKADDR_IB;
    add("verbs;ofi_rxm", "IB", "mlx5_0", 0)->info.addr_format = FI_SOCKADDR_IN6;
    devices[1].info.src_addr = &link_local;
    put_on_loopback(add("verbs;ofi_rxm", "IB", "mlx5_0", 0));
    assert_string_equal(choice(0, 0), "mlx5_0");
    assert_string_equal(choice_with("^127.0.0.1,^bare"), "filtered");
}

static void a_device_without_an_address_goes_by_its_names(void **state UNUSED)
{
    add("cxi", "cxi", "cxi0", 0);
    write_file(duplicate_text("./sys/class/infiniband/cxi0/device/net/lo"), 0, "");
    assert_string_equal(choice_with("127.0.0.0/8"), "cxi0");
    assert_string_equal(choice_with("eth9"), "filtered");
    add("efa", "efa-direct", "direct", 0);
    add("efa", "efa", "efa_0", 0);
    add("efa", "efa", "efa_1", 0);
    assert_string_equal(choice_with("eth9"), "efa_0");
    assert_string_equal(choice_with("eth9,efa_1"), "efa_1");
    assert_string_equal(choice_with("^efa_*"), "cxi0");
}

static void plain_text_never_replaces_tcp(void **state UNUSED)
{
    add("psm3", "autoselect_one:TCP-10.0.0.0/8;RoCE-10.0.0.0/8", "autoselect_one:eth0;irdma0", 0);
    add("psm3", "TCP-10.0.0.0/8", "eth0", 0);
    put_on_loopback(add("tcp;ofi_rxm", "127.0.0.0/8", "lo", 0));
    add("ucx", "ucx", "ucx", 0);
    assert_string_equal(choice(0, 0), "none");
    devices[2].info.next = NULL;
    setenv("FI_PROVIDER", "psm3,tcp", 1);
    assert_string_equal(choice(0, 0), "none");
    settings.transports = TRANSPORT_FABRIC;
    assert_string_equal(choice(0, 0), "eth0");
    unsetenv("FI_PROVIDER");
    assert_string_equal(choice(0, 0), "lo");
}

static void the_programs_environment_is_left_alone(void **state UNUSED)
{
    job.size = 2;
    job.local_size = 1;
    setenv("FI_PSM3_UUID", "mine", 1);
    unsetenv("FI_UNIVERSE_SIZE");
    char **before = environ;
    environment_for_opening(FI_VERSION(1, 17), INT64_MAX);
    const char *universe = getenv("FI_UNIVERSE_SIZE");
    assert_string_equal(getenv("FI_PSM3_UUID"), "mine");
    for (char **variable = before; *variable; variable++)
        assert_null(strstr(*variable, "FI_UNIVERSE_SIZE="));
    environment_restore();
    assert_ptr_equal(environ, before);
    assert_string_equal(universe, "2");

    for (const char *const *name = (const char *[]){"FI_PSM3_UUID", "A_NEW_ONE", NULL}; *name; name++) {
        environment_for_opening(FI_VERSION(1, 17), INT64_MAX);
        setenv(*name, "meanwhile", 1);
        environment_restore();
        assert_string_equal(getenv(*name), "meanwhile");
        assert_null(getenv("FI_UNIVERSE_SIZE"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_rank_takes_its_nearest, make_machine),
        cmocka_unit_test_setup(ranks_spread_over_equally_near_ones, make_machine),
        cmocka_unit_test_setup(a_slower_or_different_one_is_passed_over, make_machine),
        cmocka_unit_test_setup(the_setting_interfaces_filters_hardware, make_machine),
        cmocka_unit_test_setup(a_device_without_an_address_goes_by_its_names, make_machine),
        cmocka_unit_test_setup(a_routable_address_is_preferred, make_machine),
        cmocka_unit_test_setup(plain_text_never_replaces_tcp, make_machine),
        cmocka_unit_test(the_programs_environment_is_left_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#endif
