/* Loads libfabric, chooses a provider and opens the endpoint, leaving the process as it was in all else. */
#include "transport/fabric/fabric_endpoint.h"

#include "base/process.h"
#include "base/random.h"
#include "base/settings.h"

#include <dlfcn.h>
#include <glob.h>
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define THREAD_NAME "tutti-fabric"

enum { NAME_BYTES = 16, USUAL_UNIVERSE = 256 };

struct endpoint endpoint;

static bool succeeds(int result, const char *call)
{
    if (result)
        snprintf(endpoint.failure, FABRIC_FAILURE_BYTES, "%s of provider %s on %s: %s", call,
                 endpoint.info->fabric_attr->prov_name, endpoint.info->domain_attr->name, endpoint.error_text(-result));
    return !result;
}

/* Later versions only add to the structures of these. */
static bool load(void)
{
    void *handle = dlopen("libfabric.so.1", RTLD_NOW);
    if (handle && (endpoint.library.version = dlvsym(handle, "fi_version", "FABRIC_1.0")) &&
        (endpoint.error_text = dlvsym(handle, "fi_strerror", "FABRIC_1.0")) &&
        (endpoint.library.fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1")) &&
        (endpoint.library.getinfo = dlvsym(handle, "fi_getinfo", "FABRIC_1.3")) &&
        (endpoint.library.freeinfo = dlvsym(handle, "fi_freeinfo", "FABRIC_1.3")))
        return true;
    snprintf(endpoint.failure, FABRIC_FAILURE_BYTES, "libfabric 1.9 or later is needed (%s)", dlerror());
    return false;
}

static bool has_core(const struct fi_info *info, const char *name)
{
    const char *provider = info->fabric_attr->prov_name;
    return strcspn(provider, ";") == strlen(name) && strncmp(provider, name, strlen(name)) == 0;
}

static bool runs_on_sockets(const struct fi_info *info)
{
    return has_core(info, "tcp") || has_core(info, "udp") || has_core(info, "net") || has_core(info, "sockets");
}

static bool is_hardware(const struct fi_info *info)
{
    return !runs_on_sockets(info) && !has_core(info, "shm") && !has_core(info, "sm2") && !has_core(info, "lnx");
}

/* So the setting interfaces holds for these providers too. */
static bool has_address_of(const struct fi_info *info, const struct card *card)
{
    if (!info->src_addr)
        return false;
    struct in6_addr address = card_address_of(info->src_addr);
    for (int i = 0; i < card->address_count; i++)
        if (IN6_ARE_ADDR_EQUAL(&address, &card->addresses[i]))
            return true;
    return false;
}

/* libfabric lists the best first. The fabric efa-direct sends no more than its device's 8 KiB, whatever it says of
 * reads; efa follows it in the list. */
static struct fi_info *choose(const struct card *card)
{
    bool is_named = getenv("FI_PROVIDER");
    for (struct fi_info *info = endpoint.candidates; info; info = info->next)
        if (runs_on_sockets(info)
                ? is_named && has_address_of(info, card)
                : strcmp(info->fabric_attr->name, "efa-direct") != 0 && (is_named || is_hardware(info)))
            return info;
    for (struct fi_info *info = endpoint.candidates; info && !(settings.transports & TRANSPORT_TCP); info = info->next)
        if (strcmp(info->fabric_attr->prov_name, "tcp;ofi_rxm") == 0 && has_address_of(info, card))
            return info;
    return NULL;
}

/* No order is asked for, since frames carry their own. */
static bool find_provider(const struct card *card)
{
    struct fi_info hints = {.caps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ,
                            .mode = FI_CONTEXT | FI_CONTEXT2,
                            .tx_attr = &(struct fi_tx_attr){0},
                            .rx_attr = &(struct fi_rx_attr){0},
                            .ep_attr = &(struct fi_ep_attr){.type = FI_EP_RDM, .max_msg_size = FABRIC_PACKET_BYTES},
                            .domain_attr =
                                &(struct fi_domain_attr){.threading = FI_THREAD_DOMAIN,
                                                         .data_progress = FI_PROGRESS_MANUAL,
                                                         .resource_mgmt = FI_RM_ENABLED,
                                                         .mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
                                                                    FI_MR_PROV_KEY | FI_MR_ENDPOINT},
                            .fabric_attr = &(struct fi_fabric_attr){0}};
    uint32_t version = (uint32_t)min64(endpoint.library.version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
    if (endpoint.library.getinfo(version, NULL, NULL, 0, &hints, &endpoint.candidates) != 0)
        endpoint.candidates = NULL;
    endpoint.info = choose(card);
    const char *named = getenv("FI_PROVIDER");
    if (!endpoint.info)
        snprintf(endpoint.failure, FABRIC_FAILURE_BYTES,
                 "libfabric has no provider with reliable datagrams and remote reads for %s%s",
                 named ? "FI_PROVIDER=" : "", named ? named : "its devices");
    return endpoint.info;
}

/* A provider may accept a wait object, yet not hand out its descriptor, or never say that a sleep on it is safe. */
static bool find_wait_descriptor(void)
{
    struct fid *queue = &endpoint.completions->fid;
    if (fi_control(queue, FI_GETWAIT, &endpoint.wait_descriptor) != 0)
        return false;
    int result = fi_trywait(endpoint.fabric, &queue, 1);
    return result == 0 || result == -FI_EAGAIN;
}

static int open_completions(void)
{
    struct fi_cq_attr attributes = {
        .size = endpoint.info->tx_attr->size + FABRIC_RECEIVES, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(endpoint.domain, &attributes, &endpoint.completions, NULL) == 0) {
        if (find_wait_descriptor())
            return 0;
        fi_close(&endpoint.completions->fid);
    }
    endpoint.completions = NULL;
    endpoint.wait_descriptor = -1;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(endpoint.domain, &attributes, &endpoint.completions, NULL);
}

static bool open_objects(struct card *card)
{
    struct fi_av_attr table = {.type = endpoint.info->domain_attr->av_type, .count = (size_t)job.size};
    size_t name_bytes = sizeof card->fabric_address;
    if (transports.restarts && endpoint.info->src_addr && endpoint.info->src_addrlen <= name_bytes)
        memcpy(endpoint.info->src_addr, card->fabric_address, endpoint.info->src_addrlen);
    return succeeds(endpoint.library.fabric(endpoint.info->fabric_attr, &endpoint.fabric, NULL), "fi_fabric") &&
           succeeds(fi_domain(endpoint.fabric, endpoint.info, &endpoint.domain, NULL), "fi_domain") &&
           succeeds(fi_av_open(endpoint.domain, &table, &endpoint.addresses, NULL), "fi_av_open") &&
           succeeds(open_completions(), "fi_cq_open") &&
           succeeds(fi_endpoint(endpoint.domain, endpoint.info, &endpoint.ep, NULL), "fi_endpoint") &&
           succeeds(fi_ep_bind(endpoint.ep, &endpoint.addresses->fid, 0), "fi_ep_bind") &&
           succeeds(fi_ep_bind(endpoint.ep, &endpoint.completions->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind") &&
           succeeds(fi_enable(endpoint.ep), "fi_enable") &&
           succeeds(fi_getname(&endpoint.ep->fid, card->fabric_address, &name_bytes), "fi_getname");
}

/* Providers read these variables while they open. The user's own values stand. */
static void set_default(const char *name, const char *value)
{
    if (!getenv(name) && setenv(name, value, 0) == 0)
        endpoint.defaults[endpoint.default_count++] = name;
}

static void tune_providers(void)
{
    char packet[16], universe[16], uuid[40];
    snprintf(packet, sizeof packet, "%d", FABRIC_PACKET_BYTES);
    snprintf(universe, sizeof universe, "%d", (int)max64(job.size, USUAL_UNIVERSE));
    snprintf(uuid, sizeof uuid, "%08" PRIx32 "-0000-4000-8000-%012" PRIx64, (uint32_t)job.id.high, job.id.high >> 16);
    set_default("FI_MR_CACHE_MONITOR", "disabled"); /* a monitor may hook the allocator */
    set_default("FI_MR_CACHE_MAX_COUNT", "0");
    set_default("FI_EFA_ENABLE_SHM_TRANSFER", "0"); /* the shm provider catches signals */
    /* On older kernels, a fork otherwise parts registered pages from the device, and efa aborts rather than allow it.
     */
    set_default("RDMAV_FORK_SAFE", "1");
    set_default("FI_EFA_FORK_SAFE", "1");
    set_default("FI_PSM2_NAME_SERVER", "0"); /* a thread and an open port, for addresses that the cards carry */
    set_default("FI_UNIVERSE_SIZE", universe);
    set_default("FI_PSM2_UUID", uuid); /* Omni-Path tells jobs apart by these */
    set_default("FI_OPX_UUID", uuid);
    set_default("FI_OFI_RXD_MAX_UNACKED", "32"); /* its default overruns a UDP socket */
    if (!fabric_has_device())
        set_default("FI_OFI_RXM_MSG_RX_SIZE", "16"); /* its default over tcp takes 70 MiB, and misses the cache */
    /* rxm splits what exceeds its buffers, of which it makes 2048. Up to 1.17, it can do without them over tcp. */
    bool needs_buffers = fabric_has_device() || endpoint.library.version() > FI_VERSION(1, 17);
    set_default("FI_OFI_RXM_BUFFER_SIZE", needs_buffers ? packet : "2048");
    if (!needs_buffers)
        set_default("FI_OFI_RXM_EAGER_LIMIT", packet);
}

/* A thread that the provider starts inherits a name by which it is counted, and a mask that keeps signals from it. */
bool endpoint_open(struct card *card, char why[static FABRIC_FAILURE_BYTES])
{
    char name[NAME_BYTES];
    sigset_t usual = process_block_signals();
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, THREAD_NAME);
    endpoint.failure = why;

    set_default("IPATH_NO_BACKTRACE", "1"); /* a library that Debian's libfabric links would catch signals */
    bool is_loaded = load();
    if (is_loaded)
        tune_providers();
    bool is_open = is_loaded && find_provider(card) && open_objects(card);
    while (endpoint.default_count)
        unsetenv(endpoint.defaults[--endpoint.default_count]);

    prctl(PR_SET_NAME, name);
    process_restore_signals(&usual);
    random_fill(&endpoint.next_key, sizeof endpoint.next_key);
    if (!is_open)
        endpoint_close();
    return is_open;
}

int endpoint_thread_count(void)
{
    int count = 0;
    glob_t tasks = {0};
    glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &tasks);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        char name[NAME_BYTES + 1];
        FILE *file = fopen(tasks.gl_pathv[i], "re");
        if (!file)
            continue;
        count += fgets(name, sizeof name, file) && strcmp(name, THREAD_NAME "\n") == 0;
        fclose(file);
    }
    globfree(&tasks);
    return count;
}

void endpoint_stop(void)
{
    if (endpoint.ep)
        fi_close(&endpoint.ep->fid);
    endpoint.ep = NULL;
}

void endpoint_close(void)
{
    endpoint_stop();
    if (endpoint.completions)
        fi_close(&endpoint.completions->fid);
    if (endpoint.addresses)
        fi_close(&endpoint.addresses->fid);
    if (endpoint.domain)
        fi_close(&endpoint.domain->fid);
    if (endpoint.fabric)
        fi_close(&endpoint.fabric->fid);
    if (endpoint.candidates)
        endpoint.library.freeinfo(endpoint.candidates);
    endpoint = (struct endpoint){0};
}

/* A provider that chooses keys itself ignores the one that is asked for. */
int region_open(const void *bytes, size_t length, uint64_t access, struct fid_mr **region)
{
    const struct fi_domain_attr *domain = endpoint.info->domain_attr;
    uint64_t key = endpoint.next_key++;
    if (domain->mr_key_size < sizeof key)
        key &= (UINT64_C(1) << 8 * domain->mr_key_size) - 1;
    struct fid_mr *made;
    int error = fi_mr_reg(endpoint.domain, bytes, length, access, 0, key, 0, &made, NULL);
    if (error)
        return error;
    if (domain->mr_mode & FI_MR_ENDPOINT) {
        error = fi_mr_bind(made, &endpoint.ep->fid, 0);
        error = error ? error : fi_mr_enable(made);
    }
    if (error)
        region_close(made);
    else
        *region = made;
    return error;
}

int region_open_local(const void *bytes, size_t length, uint64_t access, struct fid_mr **region)
{
    *region = NULL;
    return endpoint.info->domain_attr->mr_mode & FI_MR_LOCAL ? region_open(bytes, length, access, region) : 0;
}

void region_close(struct fid_mr *region)
{
    if (region)
        fi_close(&region->fid);
}
