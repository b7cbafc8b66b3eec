/* The environment variables with which the providers open. The user's own values stand. */
#include "transport/fabric/fabric_environment.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "transport/fabric/fabric_endpoint.h"
#include "transport/fabric/fabric_monitor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

enum {
    DEFAULTS_LIMIT = 48,
    /* rxm gives each peer a share of one completion queue, and Soft-RoCE's holds no more than this. */
    DEVICE_COMPLETIONS = 32767,
    SHORTEST_QUEUE = 16,
    USUAL_QUEUE = 128,
    /* Over verbs, rxm locks 2048 buffers at once. */
    LOCKED_BYTES_PER_BUFFER_BYTE = 8192, /* leaves Tutti over half of 8 MiB */
    SMALLEST_BUFFER = 512,
    SHARED_RECEIVES = 512,
    /* Both abort when it passes. A peer that is known to be running answers much sooner, unless there is no way. */
    PSM_CONNECT_SECONDS = 60
};

/* All stay allocated: a thread may still be reading one, and providers keep pointers to values. */
struct environment {
    struct environment *earlier;
    char **original;
    char *defaults[DEFAULTS_LIMIT];
    int default_count;
    char **extended, **remaining;
};

static struct environment *latest;

static void begin(void)
{
    latest = duplicate(&(struct environment){.earlier = latest}, 1, sizeof *latest);
}

static PRINTF_LIKE(2) void set_default(const char *name, const char *format, ...)
{
    char value[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    if (!getenv(name))
        latest->defaults[latest->default_count++] = format_text("%s=%s", name, value);
}

static bool is_default(const char *variable)
{
    for (int i = 0; i < latest->default_count; i++)
        if (latest->defaults[i] == variable)
            return true;
    return false;
}

/* With room for the defaults. */
static char **copy_without_defaults(size_t *count)
{
    size_t total = 0;
    while (environ && environ[total])
        total++;
    char **copy = allocate_zeroed(total + DEFAULTS_LIMIT + 1, sizeof *copy);
    *count = 0;
    for (size_t i = 0; i < total; i++)
        if (!is_default(environ[i]))
            copy[(*count)++] = environ[i];
    return copy;
}

static void publish(char **variables)
{
    __atomic_store_n(&environ, variables, __ATOMIC_RELEASE); /* getenv reads the array through the pointer */
}

static void extend(void)
{
    size_t count;
    latest->original = environ;
    latest->extended = copy_without_defaults(&count);
    memcpy(latest->extended + count, latest->defaults, sizeof latest->defaults);
    publish(latest->extended);
}

/* If setenv has made another array, it may have freed the original. */
void environment_restore(void)
{
    size_t count, same = 0;
    latest->remaining = copy_without_defaults(&count);
    char **original = environ == latest->extended ? latest->original : NULL;
    while (original && same <= count && original[same] == latest->remaining[same])
        same++;
    publish(same > count ? original : latest->remaining);
}

void environment_for_loading(void)
{
    begin();
    set_default("IPATH_NO_BACKTRACE", "1"); /* libinfinipath and libpsm2 would catch signals */
    set_default("HFI_NO_BACKTRACE", "1");
    extend();
}

static void tune_rxm_for_sockets(uint32_t version)
{
    set_default("FI_OFI_RXM_MSG_RX_SIZE", "%d", SHORTEST_QUEUE); /* its default takes 70 MiB, and misses the cache */
    /* rxm splits what exceeds its buffers. Up to 1.17, it can do without them over tcp. */
    bool needs_buffers = version > FI_VERSION(1, 17);
    set_default("FI_OFI_RXM_BUFFER_SIZE", "%d", needs_buffers ? FABRIC_PACKET_BYTES : 2048);
    if (!needs_buffers)
        set_default("FI_OFI_RXM_EAGER_LIMIT", "%d", FABRIC_PACKET_BYTES);
}

/* All peers share the receives, so that a later connection needs no more buffers. With a queue for each peer, rxm also
 * crashes if a packet and the end of its connection arrive together: it posts the buffer again on the freed endpoint.
 */
static void tune_rxm_for_verbs(int peers, int64_t lockable)
{
    int queue = (int)max64(SHORTEST_QUEUE, min64(USUAL_QUEUE, (DEVICE_COMPLETIONS - SHARED_RECEIVES) / peers));
    int buffer = (int)max64(SMALLEST_BUFFER, min64(FABRIC_PACKET_BYTES, lockable / LOCKED_BYTES_PER_BUFFER_BYTE));
    set_default("FI_OFI_RXM_USE_SRX", "1");
    set_default("FI_OFI_RXM_MSG_TX_SIZE", "%d", queue);
    set_default("FI_OFI_RXM_MSG_RX_SIZE", "%d", SHARED_RECEIVES);
    set_default("FI_OFI_RXM_BUFFER_SIZE", "%d", buffer);
    set_default("FI_OFI_RXM_SAR_LIMIT", "%d", buffer); /* a longer packet is read, since its pieces would fill many */
}

static void tune_omni_path(void)
{
    char uuid[40]; /* tells jobs apart */
    snprintf(uuid, sizeof uuid, "%08" PRIx32 "-0000-4000-8000-%012" PRIx64, (uint32_t)job.id.high, job.id.high >> 16);
    set_default("FI_OPX_UUID", "%s", uuid);
    set_default("FI_PSM2_UUID", "%s", uuid);
    set_default("FI_PSM3_UUID", "%s", uuid);
    set_default("FI_PSM2_NAME_SERVER", "0"); /* a thread and an open port, for addresses that the cards carry */
    set_default("FI_PSM3_NAME_SERVER", "0");
    set_default("FI_PSM2_CONN_TIMEOUT", "%d", PSM_CONNECT_SECONDS);
    set_default("FI_PSM3_CONN_TIMEOUT", "%d", PSM_CONNECT_SECONDS);
    set_default("PSM2_DEVICES", "self,hfi"); /* their shared memory catches signals, and leaves files after a crash */
    set_default("PSM3_DEVICES", "self,nic");
    set_default("PSM3_TCP_SKIPPOLL_COUNT", "0:0"); /* a sleeper would take twenty naps to see a packet */
    set_default("HFI_NO_CPUAFFINITY", "1");
    set_default("MPI_LOCALRANKID", "%d", job.local_rank); /* ranks share a card's contexts by these */
    set_default("MPI_LOCALNRANKS", "%d", job.local_size);
}

/* An older one may leave the child with the pages that the device knows. */
static bool kernel_keeps_pins_at_fork(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "5.13") >= 0;
}

void environment_for_opening(uint32_t version, int64_t lockable)
{
    int peers = job.size - (settings.transports & TRANSPORT_SHM ? job.local_size : 1);
    begin();
    if (!HAS_MONITOR || version < MONITOR_VERSION) { /* libfabric's own would hook the allocator */
        set_default("FI_MR_CACHE_MONITOR", "disabled");
        set_default("FI_MR_CACHE_MAX_COUNT", "0");
    }
    set_default("FI_AV_REMOVE_CLEANUP", "1");       /* rxm then gives back the buffers of a lost peer */
    set_default("FI_EFA_ENABLE_SHM_TRANSFER", "0"); /* the shm provider catches signals */
    if (!kernel_keeps_pins_at_fork()) /* A child then lacks the registered pages, and nothing is cached. */
        set_default("RDMAV_FORK_SAFE", "1");
    set_default("FI_EFA_FORK_SAFE", "1"); /* on such a kernel, efa would abort at a fork */
    set_default("FI_UNIVERSE_SIZE", "%d", peers + 1);
    set_default("FI_OFI_RXD_MAX_UNACKED", "32");   /* its default overruns a UDP socket */
    set_default("FI_CXI_RX_MATCH_MODE", "hybrid"); /* a flood would otherwise exhaust the card's match lists */
    const char *named = getenv("FI_PROVIDER");
    if (fabric_has_device() && !(named && text_after(named, "tcp")))
        tune_rxm_for_verbs(peers + 1, lockable);
    else
        tune_rxm_for_sockets(version);
    tune_omni_path();
    /* psm2, opx and cxi call setenv with these values, which does nothing if they are there. */
    set_default("PSM2_MULTI_EP", "1");
    set_default("FI_OPX_NO_CPUAFFINITY", "%s", "");
    set_default("FI_HMEM_CUDA_USE_DMABUF", "1");
    set_default("FI_HMEM_ROCR_USE_DMABUF", "1");
    extend();
}
