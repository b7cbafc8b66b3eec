/* Chooses the provider, and among its fastest devices that the setting interfaces allows, this rank's nearest. */
#include "transport/fabric/fabric_device.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "transport/fabric/fabric_endpoint.h"

#include <ifaddrs.h>
#include <limits.h>
#include <string.h>

enum { DEVICES_LIMIT = 64, NAMED_RANK = 100 };

struct device_search {
    const struct fi_info *candidates;
    const char *root;
    const struct cpu_mask *cpus;
    struct ifaddrs *interfaces;
    bool names_a_device; /* the setting interfaces does */
};

/* EFA's first generation has no RDMA, and below version 1.18 efa does not use it unasked. */
static bool imitates_reads(const struct fi_info *info)
{
    const char *model = info->nic && info->nic->device_attr ? info->nic->device_attr->device_id : NULL;
    return info->fabric_attr->api_version < FI_VERSION(1, 18) || (model && strcmp(model, "0xefa0") == 0);
}

struct provider provider_of(const struct fi_info *info)
{
    static const struct provider known[] = {{"efa", .rank = 1},
                                            {"cxi", .rank = 2},
                                            {"psm2", .rank = 3, .reads_by_cpu = true, .blocks = true},
                                            {"opx", .rank = 4, .reads_by_cpu = true},
                                            {"verbs", .rank = 5, .wakes = true},
                                            {"psm3", .rank = 7, .reads_by_cpu = true, .blocks = true},
                                            {"tcp", .uses_sockets = true, .wakes = true, .reads_by_cpu = true},
                                            {"net", .uses_sockets = true, .reads_by_cpu = true},
                                            {"udp", .uses_sockets = true, .reads_by_cpu = true},
                                            {"sockets", .uses_sockets = true, .reads_by_cpu = true}};
    struct provider provider = {"", .reads_by_cpu = true};
    const char *name = info->fabric_attr->prov_name, *network = info->fabric_attr->name;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        const char *rest = text_after(name, known[i].name);
        if (rest && (!*rest || *rest == ';'))
            provider = known[i];
    }
    if (strstr(name, ";ofi_rxd")) { /* It is much slower than rxm, but needs no IP address. */
        provider.wakes = false;
        provider.rank += provider.rank > 0;
    }
    if (strcmp(name, "psm3") == 0 && !strstr(network, "IB/OPA-") && !strstr(network, "RoCE-")) {
        provider.uses_sockets = true;
        provider.rank = 0;
    }
    if (strcmp(name, "efa") == 0)
        provider.reads_by_cpu = imitates_reads(info);
    return provider;
}

const char *device_name(const struct fi_info *info)
{
    bool has_name = info->nic && info->nic->device_attr && info->nic->device_attr->name;
    return has_name ? info->nic->device_attr->name : info->domain_attr->name;
}

static bool is_ip(const struct sockaddr *address)
{
    return address && (address->sa_family == AF_INET || address->sa_family == AF_INET6);
}

static struct in6_addr ip_of(const void *address)
{
    return is_ip(address) ? card_address_of(address) : in6addr_any;
}

static bool has_ip(const struct fi_info *info)
{
    return (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
            info->addr_format == FI_SOCKADDR_IN6) &&
           is_ip(info->src_addr);
}

static bool is_routable(const struct fi_info *info)
{
    struct in6_addr address = has_ip(info) ? ip_of(info->src_addr) : in6addr_any;
    return has_ip(info) && !IN6_IS_ADDR_LINKLOCAL(&address);
}

/* The lowest is best, and 0 is unfit. efa-direct sends no more than 8 KiB, whatever it says of reads, and psm3 lists
 * each device again beside an entry that picks one for itself. Plain text never takes the place of Tutti's own TCP. */
static int rank_of(const struct fi_info *info)
{
    struct provider provider = provider_of(info);
    if (info->ep_attr->max_msg_size < FABRIC_PACKET_BYTES || strcmp(info->fabric_attr->name, "efa-direct") == 0 ||
        text_after(info->domain_attr->name, "autoselect_one") ||
        (provider.uses_sockets && settings.transports & TRANSPORT_TCP))
        return 0;
    const char *named = getenv("FI_PROVIDER");
    bool is_named = named && *named && *named != '^';
    if (provider.rank)
        return 2 * provider.rank - is_routable(info);
    return is_named || strcmp(info->fabric_attr->prov_name, "tcp;ofi_rxm") == 0 ? NAMED_RANK : 0;
}

/* The device's folder in /sys. To be freed. */
static char *folder_of(const struct device_search *search, const struct fi_info *info)
{
    if (!info->nic || !info->nic->bus_attr || info->nic->bus_attr->bus_type != FI_BUS_PCI)
        return format_text("%s/sys/class/infiniband/%s/device", search->root, device_name(info));
    const struct fi_pci_attr *pci = &info->nic->bus_attr->attr.pci;
    return format_text("%s/sys/bus/pci/devices/%04x:%02x:%02x.%x", search->root, pci->domain_id, pci->bus_id,
                       pci->device_id, pci->function_id);
}

static bool has_ip_of(const struct fi_info *info, const struct ifaddrs *interface)
{
    if (!has_ip(info))
        return false;
    struct in6_addr own = ip_of(info->src_addr), found = ip_of(interface->ifa_addr);
    return IN6_ARE_ADDR_EQUAL(&own, &found);
}

/* verbs lists a device once for each of its IP addresses, and again with none. Entries that a user would not name go
 * by all the others. */
static bool belongs_to(const struct device_search *search, const struct ifaddrs *interface, const struct fi_info *info)
{
    if (is_routable(info))
        return has_ip_of(info, interface);
    for (const struct fi_info *other = search->candidates; other; other = other->next)
        if (strcmp(device_name(other), device_name(info)) == 0 && has_ip_of(other, interface))
            return true;
    char *path = folder_of(search, info);
    append_text(&path, "/net/%s", interface->ifa_name);
    bool belongs = strcmp(interface->ifa_name, device_name(info)) == 0 || access(path, F_OK) == 0;
    free(path);
    return belongs;
}

/* A device goes by its own name, and by those and the addresses of its network interfaces. One that has no interface,
 * as EFA, is not left out by a list that is meant only for TCP. */
static bool is_allowed(const struct device_search *search, const struct fi_info *info)
{
    enum interface_verdict verdict = interface_judge(device_name(info), &in6addr_any);
    bool has_interface = has_ip(info);
    for (const struct ifaddrs *each = search->interfaces; each; each = each->ifa_next) {
        if (!belongs_to(search, each, info))
            continue;
        struct in6_addr address = ip_of(each->ifa_addr);
        verdict = (enum interface_verdict)max64(verdict, interface_judge(each->ifa_name, &address));
        has_interface = true;
    }
    return verdict == INTERFACE_ALLOWED || (verdict == INTERFACE_OMITTED && !has_interface && !search->names_a_device);
}

static size_t speed_of(const struct fi_info *info)
{
    return info->nic && info->nic->link_attr ? info->nic->link_attr->speed : 0;
}

static const char *link_type_of(const struct fi_info *info)
{
    return info->nic && info->nic->link_attr && info->nic->link_attr->network_type ? info->nic->link_attr->network_type
                                                                                   : "";
}

/* A slower device, or one of another kind, is likely to lead elsewhere. psm3 aborts if subnets differ. */
static bool is_alike(const struct fi_info *one, const struct fi_info *other)
{
    return strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) == 0 &&
           strcmp(one->fabric_attr->name, other->fabric_attr->name) == 0 && one->addr_format == other->addr_format &&
           speed_of(one) == speed_of(other) && strcmp(link_type_of(one), link_type_of(other)) == 0;
}

/* A local rank's remainder would put ranks that are dealt to the sockets in turns all on one device. The sum of its
 * digits spreads those too. */
static int share_of(int local_rank, int count)
{
    int sum = 0;
    for (; count > 1 && local_rank; local_rank /= count)
        sum += local_rank % count;
    return sum % count;
}

static struct fi_info *nearest(const struct device_search *search, struct fi_info *best)
{
    struct fi_info *near[DEVICES_LIMIT] = {best};
    int count = 0, least = INT_MAX;
    for (struct fi_info *info = best; info && count < DEVICES_LIMIT; info = info->next) {
        bool is_new = rank_of(info) && is_alike(info, best) && is_allowed(search, info);
        for (int i = 0; i < count && is_new; i++)
            is_new = strcmp(device_name(near[i]), device_name(info)) != 0;
        if (!is_new)
            continue;
        char *folder = folder_of(search, info);
        int distance = cpus_distance(search->root, search->cpus, folder);
        free(folder);
        if (distance < least)
            count = 0;
        least = (int)min64(least, distance);
        if (distance == least)
            near[count++] = info;
    }
    return near[count ? share_of(job.local_rank, count) : 0];
}

/* Providers on sockets also list the loopback device, and addresses that no other host could use. */
static bool is_on_card(const struct fi_info *info, const struct card *card)
{
    struct in6_addr address = ip_of(info->src_addr);
    for (int i = 0; i < card->address_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&address, &card->addresses[i]))
            return true;
    return false;
}

struct fi_info *device_choose(struct fi_info *candidates, const struct card *card, const struct cpu_mask *cpus,
                              const char *root, bool *is_filtered)
{
    struct device_search search = {.candidates = candidates, .root = root, .cpus = cpus};
    if (*settings.interfaces)
        or_die(getifaddrs(&search.interfaces), "list this host's network interfaces");
    for (const struct fi_info *info = candidates; info; info = info->next)
        search.names_a_device |=
            provider_of(info).rank && interface_judge(device_name(info), &in6addr_any) == INTERFACE_ALLOWED;
    struct fi_info *best = NULL;
    *is_filtered = false;
    for (struct fi_info *info = candidates; info; info = info->next) {
        int rank = rank_of(info);
        if (!rank)
            continue;
        if (provider_of(info).uses_sockets && has_ip(info) ? !is_on_card(info, card) : !is_allowed(&search, info))
            *is_filtered = *settings.interfaces;
        else if (!best || rank < rank_of(best) ||
                 (rank == rank_of(best) && rank != NAMED_RANK && speed_of(info) > speed_of(best)))
            best = info;
    }
    if (best && provider_of(best).rank)
        best = nearest(&search, best);
    if (search.interfaces)
        freeifaddrs(search.interfaces);
    return best;
}
