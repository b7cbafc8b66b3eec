/* Stands in for libfabric.so.1, and makes a software provider of the library $SHIM_REAL as demanding as hardware. It
 * aborts unless every mode of registration is obeyed, refuses operations at random, and shuffles completions.
 * $SHIM_FAULT adds one of these:
 *   open      no endpoint opens               register  no memory is registered for remote reads
 *   send      the 20th send ends in an error  read      so does the first read
 *   receive   so does the 20th receive        silent    after the trial, every send is refused for ever
 *   no-wait   there are no wait objects       thread    the provider has a thread
 *   no-try    the provider has no fi_trywait  mute      every send is refused for ever
 *   locked    the first send finds no memory  apart     the second finds no route
 *   no-write  efa's device cannot write       second-read  that read cannot be posted
 *   cache     each domain runs the memory monitor, and prints how many regions that has watched
 * With $SHIM_COUNTS, it prints how many remote reads and writes there were. With $SHIM_PROVIDER, tcp;ofi_rxm
 * goes by that name, and it aborts on what is known to harm that provider. */
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(name, version) ((__typeof__(name) *)real_symbol(#name, version))

/* Points an object at a changed copy of one of its tables, and keeps the original. */
#define PATCH(table, original, ...)       \
    do {                                  \
        static __typeof__(*(table)) copy; \
        (original) = (table);             \
        copy = *(table);                  \
        __VA_ARGS__;                      \
        (table) = &copy;                  \
    } while (0)

enum {
    MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT,
    MESSAGE_LIMIT = 300000,
    HELD_LIMIT = 32,
    SERIAL_BITS = 16, /* a key is its region's address above these, so that a reader can work out the offset */
    FAILING_MESSAGE = 20
};

struct region {
    struct fid_mr mr, *real;
    struct fid_domain *domain;
    const char *start;
    size_t length;
    uint64_t access;
    bool is_bound;
    int users;
};

/* What the shim keeps in the space that FI_CONTEXT2 gives a provider. */
struct context {
    struct region *region;
    bool is_doomed;
};

static struct fi_ops_fabric *real_fabric;
static struct fi_ops_domain *real_domain;
static struct fi_ops_mr *real_mr;
static struct fi_ops_cq *real_cq;
static struct fi_ops_msg *real_msg;
static struct fi_ops_rma *real_rma;
static struct fi_ops_ep *real_options;
static struct fi_ops *real_endpoint, *real_domain_object;

static struct fi_cq_msg_entry held[HELD_LIMIT];
static struct context *failed;
static int held_count, region_count;
static int reads, writes;
static bool has_endpoint;

static void require(bool condition, const char *rule)
{
    if (condition)
        return;
    fprintf(stderr, "shim: %s\n", rule);
    abort();
}

static bool has_fault(const char *name)
{
    const char *fault = getenv("SHIM_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static bool imitates(const char *name)
{
    const char *provider = getenv("SHIM_PROVIDER");
    return provider && strcmp(provider, name) == 0;
}

static void name_provider(struct fi_fabric_attr *attributes, bool truly)
{
    const char *imitated = getenv("SHIM_PROVIDER");
    if (!imitated)
        return;
    free(attributes->prov_name);
    attributes->prov_name = strdup(truly ? "tcp;ofi_rxm" : imitated);
}

static unsigned draw(unsigned limit)
{
    static unsigned state;
    const char *seed = state ? NULL : getenv("SEED");
    if (seed)
        state = (unsigned)strtoul(seed, NULL, 10);
    return (unsigned)rand_r(&state) % limit;
}

static void *real_symbol(const char *name, const char *version)
{
    void *library = getenv("SHIM_REAL") ? dlopen(getenv("SHIM_REAL"), RTLD_NOW) : NULL;
    require(library, "SHIM_REAL must be the path of libfabric");
    return dlvsym(library, name, version);
}

#if FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 14)
#include <rdma/fi_ext.h>

static struct fid_mem_monitor *monitor;
static int watched;

static void drop_cached(struct fid_mem_monitor *from, const void *start, size_t length)
{
    require(from == monitor && start && length, "the monitor has reported no range");
}

static int import_monitor(struct fid *cache, struct fid *offered, uint64_t flags)
{
    static struct fi_ops_mem_notify operations = {sizeof operations, drop_cached};
    require(cache && offered->fclass == FI_CLASS_MEM_MONITOR && !flags, "the cache takes only a monitor");
    monitor = (struct fid_mem_monitor *)offered;
    monitor->import_ops = &operations;
    return 0;
}

static int close_cache(struct fid *cache)
{
    return cache ? 0 : -FI_EINVAL;
}

EXPORT int fi_open(uint32_t version, const char *name, void *attr, size_t attr_len, uint64_t flags, struct fid **fid,
                   void *context)
{
    static struct fi_ops operations = {.size = sizeof operations, .close = close_cache, .bind = import_monitor};
    static struct fid cache = {.ops = &operations};
    require(version && strcmp(name, "mr_cache") == 0 && !attr && !attr_len && !flags && !context, "no such service");
    *fid = &cache;
    return has_fault("cache") ? 0 : -FI_ENOSYS;
}

static void watch(const void *start, size_t length)
{
    watched += monitor && monitor->export_ops->subscribe(monitor, start, length) == 0;
}

static void run_monitor(bool runs)
{
    if (monitor && runs) {
        watched = monitor->export_ops->start(monitor);
    } else if (monitor) {
        monitor->export_ops->stop(monitor);
        dprintf(STDOUT_FILENO, "%d watched\n", watched);
    }
}
#else
#define watch(start, length)
#define run_monitor(runs)
#endif

static int close_region(struct fid *fid)
{
    struct region *region = (struct region *)fid;
    require(!region->users || !has_endpoint, "a region was closed while in use");
    int result = region->real ? fi_close(&region->real->fid) : 0;
    region_count--;
    free(region);
    return result;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    require(endpoint->fclass == FI_CLASS_EP && !flags, "a region binds to an endpoint, with no flags");
    ((struct region *)fid)->is_bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    static uint16_t serial;
    struct region *region = (struct region *)fid;
    require(command == FI_ENABLE && !argument && region->is_bound, "FI_MR_ENDPOINT: bind a region, then enable it");
    region->mr.key = (uint64_t)(uintptr_t)region->start << SERIAL_BITS | serial++;
    return real_mr->reg(&region->domain->fid, region->start, region->length, region->access, 0, region->mr.key, 0,
                        &region->real, NULL);
}

static int open_region(struct fid *domain, const void *start, size_t length, uint64_t access, uint64_t offset,
                       uint64_t key, uint64_t flags, struct fid_mr **result, void *context)
{
    static struct fi_ops operations = {
        .size = sizeof operations, .close = close_region, .bind = bind_region, .control = enable_region};
    (void)key;
    size_t lead = (uintptr_t)start % (size_t)getpagesize();
    require(!offset && !flags, "a registration has an offset or flags");
    require(msync((char *)start - lead, lead + length, MS_ASYNC) == 0, "FI_MR_ALLOCATED: a region is not mapped");
    if (!(access & FI_SEND) && has_fault("register") && (access & (FI_READ | FI_WRITE) || draw(2)))
        return -FI_ENOMEM;
    struct region *region = malloc(sizeof *region);
    require(region, "out of memory");
    *region = (struct region){.mr = {{FI_CLASS_MR, context, &operations}, region, FI_KEY_NOTAVAIL},
                              .domain = (struct fid_domain *)domain,
                              .start = start,
                              .length = length,
                              .access = access};
    region_count++;
    watch(start, length);
    *result = &region->mr;
    return 0;
}

static bool is_refused(const struct region *region, const char *bytes, size_t length, uint64_t access)
{
    require(region && region->real, "FI_MR_LOCAL: an operation names no region that is enabled");
    require(bytes >= region->start && bytes + length <= region->start + region->length && region->access & access,
            "FI_MR_LOCAL: an operation is beyond its region's range or access");
    require(length <= MESSAGE_LIMIT, "an operation is longer than max_msg_size");
    return draw(4) == 0;
}

/* A real provider uses none of the context. */
static ssize_t note_posted(ssize_t result, struct region *region, void *context, bool is_doomed)
{
    if (result)
        return result;
    memset(context, 0xee, sizeof(struct fi_context2));
    *(struct context *)context = (struct context){region, is_doomed};
    region->users++;
    return 0;
}

static ssize_t post_send(struct fid_ep *ep, const void *bytes, size_t length, void *region, fi_addr_t to, void *context)
{
    static int count;
    if (count == 1 && has_fault("apart"))
        return -FI_EHOSTUNREACH;
    if (has_fault("locked"))
        return -FI_ENOMEM;
    if (is_refused(region, bytes, length, FI_SEND) || has_fault("mute") || (count && has_fault("silent")))
        return -FI_EAGAIN;
    ssize_t result = real_msg->send(ep, bytes, length, NULL, to, context);
    return note_posted(result, region, context, !result && ++count == FAILING_MESSAGE && has_fault("send"));
}

static ssize_t post_receive(struct fid_ep *ep, void *bytes, size_t length, void *region, fi_addr_t from, void *context)
{
    static int count;
    if (is_refused(region, bytes, length, FI_RECV))
        return -FI_EAGAIN;
    ssize_t result = real_msg->recv(ep, bytes, length, NULL, from, context);
    return note_posted(result, region, context, !result && ++count == FAILING_MESSAGE && has_fault("receive"));
}

static uint64_t offset_of(uint64_t address, uint64_t key)
{
    uint64_t offset = address - (key >> SERIAL_BITS);
    require(key != FI_KEY_NOTAVAIL && offset < UINT64_C(1) << 36,
            "FI_MR_VIRT_ADDR, FI_MR_PROV_KEY: a read or write has the wrong address or key");
    return offset;
}

static ssize_t post_read(struct fid_ep *ep, void *bytes, size_t length, void *region, fi_addr_t from, uint64_t address,
                         uint64_t key, void *context)
{
    if (is_refused(region, bytes, length, FI_READ))
        return -FI_EAGAIN;
    if (reads == 1 && has_fault("second-read"))
        return -FI_EIO;
    ssize_t result = real_rma->read(ep, bytes, length, NULL, from, offset_of(address, key), key, context);
    reads += !result;
    return note_posted(result, region, context, has_fault("read"));
}

static ssize_t post_write(struct fid_ep *ep, const struct fi_msg_rma *given, uint64_t flags)
{
    require(flags & FI_DELIVERY_COMPLETE, "a write would complete before its bytes have arrived");
    if (is_refused(given->desc[0], given->msg_iov->iov_base, given->msg_iov->iov_len, FI_WRITE))
        return -FI_EAGAIN;
    struct fi_rma_iov place = *given->rma_iov;
    place.addr = offset_of(place.addr, place.key);
    struct fi_msg_rma write = *given;
    write.desc = NULL;
    write.rma_iov = &place;
    ssize_t result = real_rma->writemsg(ep, &write, flags);
    writes += !result;
    return note_posted(result, given->desc[0], given->context, false);
}

static ssize_t read_completions(struct fid_cq *cq, void *entries, size_t count)
{
    if (!count) /* The provider drives itself so. */
        return real_cq->read(cq, entries, 0);
    if (failed)
        return -FI_EAVAIL;
    ssize_t got = held_count < HELD_LIMIT ? real_cq->read(cq, held + held_count, HELD_LIMIT - held_count) : 0;
    if (got < 0 && (got != -FI_EAGAIN || !held_count))
        return got;
    held_count += got > 0 ? (int)got : 0;
    if (!held_count)
        return -FI_EAGAIN;
    struct fi_cq_msg_entry *chosen = &held[draw(held_count)];
    struct context *context = chosen->op_context;
    *(struct fi_cq_msg_entry *)entries = *chosen;
    *chosen = held[--held_count];
    context->region->users--;
    failed = context->is_doomed ? context : NULL;
    return failed ? -FI_EAVAIL : 1;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    if (failed) {
        *entry = (struct fi_cq_err_entry){.op_context = failed, .err = FI_EIO};
        failed = NULL;
        return 1;
    }
    ssize_t result = real_cq->readerr(cq, entry, flags);
    if (result == 1 && entry->op_context)
        ((struct context *)entry->op_context)->region->users--;
    return result;
}

static int try_wait(struct fid_fabric *fabric, struct fid **objects, int count)
{
    if (has_fault("no-try"))
        return -FI_ENOSYS;
    return held_count || failed ? -FI_EAGAIN : real_fabric->trywait(fabric, objects, count);
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **cq, void *context)
{
    require(attributes->format == FI_CQ_FORMAT_MSG, "the shim knows only FI_CQ_FORMAT_MSG");
    require(attributes->wait_obj == FI_WAIT_NONE || !imitates("psm2"), "psm2's descriptor signals no arrival");
    if (has_fault("no-wait") && attributes->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    int error = real_domain->cq_open(domain, attributes, cq, context);
    if (!error)
        PATCH((*cq)->ops, real_cq, copy.read = read_completions, copy.readerr = read_error);
    return error;
}

static int close_endpoint(struct fid *fid)
{
    has_endpoint = false;
    if (getenv("SHIM_COUNTS"))
        printf("%d reads, %d writes\n", reads, writes);
    return real_endpoint->close(fid);
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *length)
{
    if (!imitates("efa") || name != -(0xefa << 16) + 2) /* FI_OPT_EFA_EMULATED_WRITE */
        return real_options->getopt(fid, level, name, value, length);
    require(level == FI_OPT_ENDPOINT && *length == sizeof(bool), "efa's option is a bool of the endpoint");
    *(bool *)value = has_fault("no-write");
    return 0;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    if (has_fault("open"))
        return -FI_ENODEV;
    if (has_fault("thread"))
        pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    info->domain_attr->mr_mode &= ~MODES;
    name_provider(info->fabric_attr, true);
    int error = real_domain->endpoint(domain, info, ep, context);
    name_provider(info->fabric_attr, false);
    info->domain_attr->mr_mode |= MODES;
    if (error)
        return error;
    has_endpoint = true;
    PATCH((*ep)->msg, real_msg, copy.send = post_send, copy.recv = post_receive);
    PATCH((*ep)->rma, real_rma, copy.read = post_read, copy.writemsg = post_write);
    PATCH((*ep)->ops, real_options, copy.getopt = get_option);
    PATCH((*ep)->fid.ops, real_endpoint, copy.close = close_endpoint);
    info->ep_attr->max_msg_size = MESSAGE_LIMIT;
    return 0;
}

static int close_domain(struct fid *fid)
{
    require(!region_count, "a region was never closed");
    run_monitor(false);
    return real_domain_object->close(fid);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context)
{
    info->domain_attr->mr_mode &= ~MODES;
    name_provider(info->fabric_attr, true);
    int error = real_fabric->domain(fabric, info, domain, context);
    name_provider(info->fabric_attr, false);
    info->domain_attr->mr_mode |= MODES;
    if (error)
        return error;
    run_monitor(true);
    PATCH((*domain)->ops, real_domain, copy.cq_open = open_queue, copy.endpoint = open_endpoint);
    PATCH((*domain)->mr, real_mr, copy.reg = open_region);
    PATCH((*domain)->fid.ops, real_domain_object, copy.close = close_domain);
    return 0;
}

EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    name_provider(attr, true);
    int error = REAL(fi_fabric, "FABRIC_1.1")(attr, fabric, context);
    name_provider(attr, false);
    if (!error)
        PATCH((*fabric)->ops, real_fabric, copy.domain = open_domain, copy.trywait = try_wait);
    return error;
}

EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                      const struct fi_info *hints, struct fi_info **info)
{
    if ((hints->domain_attr->mr_mode & MODES) != MODES || !(hints->mode & FI_CONTEXT2))
        return -FI_ENODATA;
    struct utsname system;
    bool copies_pinned_pages = uname(&system) == 0 && strverscmp(system.release, "5.13") >= 0;
    require(!getenv("RDMAV_FORK_SAFE") == copies_pinned_pages && getenv("FI_EFA_FORK_SAFE"),
            "the devices would open unprepared for a fork");
    require(!hints->ep_attr->max_msg_size || !imitates("opx"), "opx would make the hint its longest read");
    require(version >= FI_VERSION(1, 18) || !imitates("efa"), "efa would not use the RDMA of an older device");
    uint32_t real_version = REAL(fi_version, "FABRIC_1.0")();
    int error = REAL(fi_getinfo, "FABRIC_1.3")(version < real_version ? version : real_version, node, service, flags,
                                               hints, info);
    for (struct fi_info *each = error ? NULL : *info; each; each = each->next) {
        each->domain_attr->mr_mode |= MODES;
        if (strcmp(each->fabric_attr->prov_name, "tcp;ofi_rxm") == 0)
            name_provider(each->fabric_attr, false);
    }
    return error;
}

EXPORT void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo, "FABRIC_1.3")(info);
}

EXPORT uint32_t fi_version(void)
{
    return imitates("efa") ? FI_VERSION(1, 22) : REAL(fi_version, "FABRIC_1.0")();
}

EXPORT const char *fi_strerror(int errnum)
{
    return REAL(fi_strerror, "FABRIC_1.0")(errnum);
}
