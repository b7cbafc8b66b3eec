/* Loads libfabric and opens the endpoint, leaving the process as it was but for its limit on locked memory. */
#include "transport/fabric/fabric_endpoint.h"

#include "base/process.h"
#include "base/random.h"
#include "base/settings.h"
#include "transport/fabric/fabric_environment.h"
#include "transport/fabric/fabric_monitor.h"

#include <dlfcn.h>
#include <glob.h>
#include <inttypes.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define THREAD_NAME "tutti-fabric"

enum {
    NAME_BYTES = 16,
    QUEUE_LIMIT = 1 << 16 /* psm and opx call theirs endless */
};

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
    void *handle = endpoint.library.handle = dlopen("libfabric.so.1", RTLD_NOW);
    if (handle && (endpoint.library.version = dlvsym(handle, "fi_version", "FABRIC_1.0")) &&
        (endpoint.error_text = dlvsym(handle, "fi_strerror", "FABRIC_1.0")) &&
        (endpoint.library.fabric = dlvsym(handle, "fi_fabric", "FABRIC_1.1")) &&
        (endpoint.library.getinfo = dlvsym(handle, "fi_getinfo", "FABRIC_1.3")) &&
        (endpoint.library.freeinfo = dlvsym(handle, "fi_freeinfo", "FABRIC_1.3")))
        return true;
    snprintf(endpoint.failure, FABRIC_FAILURE_BYTES, "libfabric 1.9 or later is needed (%s)", dlerror());
    return false;
}

/* No order is asked for, since frames carry their own, and no size of message, since opx would make it the limit. Below
 * version 1.18, which changes none of these structures, efa leaves the RDMA of its older devices unused. */
static bool find_provider(const struct card *card)
{
    struct fi_info hints = {
        .caps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_READ | FI_REMOTE_READ | FI_WRITE | FI_REMOTE_WRITE,
        .mode = FI_CONTEXT | FI_CONTEXT2,
        .tx_attr = &(struct fi_tx_attr){0},
        .rx_attr = &(struct fi_rx_attr){0},
        .ep_attr = &(struct fi_ep_attr){.type = FI_EP_RDM},
        .domain_attr = &(struct fi_domain_attr){.threading = FI_THREAD_DOMAIN,
                                                .data_progress = FI_PROGRESS_MANUAL,
                                                .resource_mgmt = FI_RM_ENABLED,
                                                .mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
                                                           FI_MR_PROV_KEY | FI_MR_ENDPOINT},
        .fabric_attr = &(struct fi_fabric_attr){0}};
    uint32_t version = (uint32_t)min64(endpoint.library.version(),
                                       max64(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 18)));
    if (endpoint.library.getinfo(version, NULL, NULL, 0, &hints, &endpoint.candidates) != 0)
        endpoint.candidates = NULL;
    struct cpu_mask cpus = cpus_allowed();
    bool is_filtered;
    endpoint.info = device_choose(endpoint.candidates, card, &cpus, "", &is_filtered);
    const char *named = getenv("FI_PROVIDER");
    if (endpoint.info)
        endpoint.provider = provider_of(endpoint.info);
    else if (is_filtered)
        snprintf(endpoint.failure, FABRIC_FAILURE_BYTES, "the setting interfaces, '%.200s', allows none of its devices",
                 settings.interfaces);
    else
        snprintf(endpoint.failure, FABRIC_FAILURE_BYTES,
                 "libfabric has no provider%s with reliable datagrams and remote reads for %s%s",
                 settings.transports & TRANSPORT_TCP ? " on RDMA hardware" : "", named ? "FI_PROVIDER=" : "",
                 named ? named : "its devices");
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
    if (endpoint.info->tx_attr->size > QUEUE_LIMIT)
        endpoint.info->tx_attr->size = QUEUE_LIMIT;
    struct fi_cq_attr attributes = {
        .size = endpoint.info->tx_attr->size + FABRIC_RECEIVES, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    if (endpoint.provider.wakes && fi_cq_open(endpoint.domain, &attributes, &endpoint.completions, NULL) == 0) {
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
    if (endpoint.provider.blocks) /* With a map, psm2 connects as soon as it is given an address. */
        table.type = FI_AV_TABLE;
    size_t name_bytes = sizeof card->fabric_address;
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

/* Raises the soft limit. It does not bind a process with CAP_IPC_LOCK, and only trying shows whether that counts here.
 */
static int64_t allow_locking(void)
{
    struct rlimit limit = process_limit(RLIMIT_MEMLOCK);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_MEMLOCK, &limit);
    limit = process_limit(RLIMIT_MEMLOCK);
    if (limit.rlim_cur > PTRDIFF_MAX / 2)
        return INT64_MAX;
    size_t beyond = (size_t)limit.rlim_cur + (size_t)getpagesize();
    void *probe = mmap(NULL, beyond, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_LOCKED, -1, 0);
    if (probe == MAP_FAILED)
        return (int64_t)limit.rlim_cur;
    munmap(probe, beyond);
    return INT64_MAX;
}

void endpoint_name_limit(char failure[static FABRIC_FAILURE_BYTES])
{
    size_t length = strlen(failure);
    if (endpoint.info && !endpoint.provider.uses_sockets && endpoint.lockable != INT64_MAX)
        snprintf(failure + length, FABRIC_FAILURE_BYTES - length,
                 "; the hard limit on locked memory, ulimit -l, is %" PRId64 " KiB, and may be too low",
                 endpoint.lockable / 1024);
}

/* A thread that the provider starts inherits a name by which it is counted, and a mask that keeps signals from it. */
bool endpoint_open(struct card *card, char why[static FABRIC_FAILURE_BYTES])
{
    char name[NAME_BYTES];
    sigset_t usual = process_block_signals();
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, THREAD_NAME);
    endpoint.failure = why;
    endpoint.lockable = fabric_has_device() ? allow_locking() : INT64_MAX;

    environment_for_loading();
    bool is_open = load();
    environment_restore();
    if (is_open) {
        environment_for_opening(endpoint.library.version(), endpoint.lockable);
        endpoint.rxm_buffer_size = getenv("FI_OFI_RXM_BUFFER_SIZE");
        monitor_offer(endpoint.library.handle);
        is_open = find_provider(card) && open_objects(card);
        environment_restore();
    }

    prctl(PR_SET_NAME, name);
    process_restore_signals(&usual);
    random_fill(&endpoint.next_key, sizeof endpoint.next_key);
    if (!is_open) {
        endpoint_name_limit(why);
        endpoint_close();
    }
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
    monitor_sweep();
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
