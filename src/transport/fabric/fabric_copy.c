/* Remote reads and writes, and the memory that peers may reach by them. */
#include "base/activity.h"
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "transport/fabric/fabric_link.h"
#include "transport/fabric/fabric_monitor.h"

#include <rdma/fi_rma.h>
#include <string.h>

enum {
    PART_BYTES_LIMIT = 16 << 20, /* so that a long copy is seen to move */
    /* A card gives up on a silent peer by itself, after retries that can take this long. */
    RECLAIM_SECONDS = 30
};

_Static_assert((int)COPY_STAGED_BYTES <= FABRIC_PACKET_BYTES, "a staged copy must fit a packet's buffer");

struct registered_memory {
    struct list link;
    struct fid_mr *region;
};

/* Such a copy moves only while the target polls, and cannot wake it. Some EFA devices read, but do not write. */
static bool copies_wait_for_naps(void)
{
    enum { EFA_EMULATED_WRITE = -(0xefa << 16) + 2 }; /* FI_OPT_EFA_EMULATED_WRITE, of version 1.18 */
    bool by_cpu = endpoint.provider.reads_by_cpu;
    if (strcmp(endpoint.provider.name, "efa") == 0 &&
        fi_getopt(&endpoint.ep->fid, FI_OPT_ENDPOINT, EFA_EMULATED_WRITE, &by_cpu, &(size_t){sizeof by_cpu}) != 0)
        by_cpu = true;
    return by_cpu && endpoint.wait_descriptor < 0;
}

/* A window stays pinned, so it must leave the provider room to grow. The cache gives way by the second try. */
static int open_window_region(const void *bytes, size_t length, struct fid_mr **region)
{
    if (copies_wait_for_naps())
        return -FI_ENOSYS;
    for (int tries = 0; tries < 2; tries++) {
        int error = region_open(bytes, length, FI_REMOTE_READ | FI_REMOTE_WRITE, region);
        if (error || !pinned_memory_is_scarce())
            return error;
        region_close(*region);
    }
    return -FI_ENOMEM;
}

/* ofi_rxd lets a new send overtake what is queued behind a read, and the two can then block each other for good. */
struct registered_memory *fabric_register(const void *bytes, size_t length, bool is_window, struct remote_place *place)
{
    struct fid_mr *region;
    if (endpoint.info->ep_attr->protocol == FI_PROTO_RXD ||
        (is_window ? open_window_region(bytes, length, &region) : region_open(bytes, length, FI_REMOTE_READ, &region)))
        return NULL;
    struct registered_memory *registration = allocate(1, sizeof *registration);
    registration->region = region;
    list_append(is_window ? &fabric_state.windows : &fabric_state.registrations, &registration->link);
    bool by_address = endpoint.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    *place = (struct remote_place){by_address ? (uintptr_t)bytes : 0, fi_mr_key(region), transports.restarts};
    return registration;
}

void fabric_deregister(struct registered_memory *registration)
{
    region_close(registration->region);
    list_remove(&registration->link);
    free(registration);
}

void registrations_close(void)
{
    LIST_FOR_EACH(link, &fabric_state.registrations)
        fabric_deregister(CONTAINER_OF(link, struct registered_memory, link));
    LIST_FOR_EACH(link, &fabric_state.windows)
        fabric_deregister(CONTAINER_OF(link, struct registered_memory, link));
}

static struct fabric_operation *stage(const struct remote_copy *copy)
{
    struct fabric_operation *operation = operation_take(copy->length);
    if (operation && copy->writes)
        memcpy(operation->bytes, copy->bytes, copy->length);
    return operation;
}

static struct fabric_operation *borrow(const struct remote_copy *copy)
{
    struct fid_mr *region;
    if (region_open_local(copy->bytes, copy->length, copy->writes ? FI_WRITE : FI_READ, &region) != 0)
        return NULL;
    return duplicate(&(struct fabric_operation){.region = region, .bytes = copy->bytes}, 1,
                     sizeof(struct fabric_operation));
}

bool fabric_copy(struct link *link, const struct remote_copy *copy)
{
    if (transports.is_suspended || copy->place.restarts != transports.restarts || link->has_ended ||
        link->route->got_goodbye)
        return false;
    struct fabric_operation *operation = copy->length <= COPY_STAGED_BYTES ? stage(copy) : borrow(copy);
    if (!operation)
        return false;
    transports.outside_writes += !copy->writes && !operation->pool;
    operation->kind = OPERATION_COPY;
    operation->copy = *copy;
    operation->lender = operation->pool ? NULL : link;
    route_start(link->route, operation);
    return true;
}

static size_t next_part_bytes(const struct remote_copy *copy)
{
    size_t limit = endpoint.info->ep_attr->max_msg_size;
    limit = limit < PART_BYTES_LIMIT ? limit : PART_BYTES_LIMIT;
    return copy->length < limit ? copy->length : limit;
}

ssize_t copy_submit(const struct route *route, struct fabric_operation *operation)
{
    const struct remote_copy *copy = &operation->copy;
    void *descriptor = region_descriptor(operation->region);
    size_t bytes = next_part_bytes(copy);
    if (!copy->writes)
        return fi_read(endpoint.ep, operation->bytes, bytes, descriptor, route->address, copy->place.address,
                       copy->place.key, operation);
    struct fi_msg_rma write = {.msg_iov = &(struct iovec){operation->bytes, bytes},
                               .desc = &descriptor,
                               .iov_count = 1,
                               .addr = route->address,
                               .rma_iov = &(struct fi_rma_iov){copy->place.address, bytes, copy->place.key},
                               .rma_iov_count = 1,
                               .context = operation};
    return fi_writemsg(endpoint.ep, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

void copy_continue(struct route *route, struct fabric_operation *operation)
{
    struct remote_copy copy = operation->copy;
    size_t bytes = next_part_bytes(&copy);
    *(copy.writes ? &activity.fabric_bytes_sent : &activity.fabric_bytes_read) += bytes;
    if (bytes < copy.length) { /* A staged one has a single part. */
        operation->bytes = displace(operation->bytes, (int64_t)bytes);
        operation->copy.place.address += bytes;
        operation->copy.length -= bytes;
        route_start(route, operation);
        return;
    }
    if (operation->pool && !copy.writes)
        memcpy(copy.bytes, operation->bytes, bytes);
    operation_free(operation);
    copy.done(copy.subject);
}

/* Few providers can cancel a copy, but removing the address closes rxm's connection, which fails all that is on it. */
bool fabric_reclaim(struct link *link)
{
    struct route *route = link->route;
    bool is_held = false;
    LIST_FOR_EACH(each, &fabric_state.orphans) {
        struct fabric_operation *operation = CONTAINER_OF(each, struct fabric_operation, link);
        if (operation->lender == link && !route->reclaim_deadline)
            fi_cancel(&endpoint.ep->fid, operation);
        is_held |= operation->lender == link;
    }
    if (is_held && !route->reclaim_deadline) {
        route->reclaim_deadline = clock_nanoseconds() + (int64_t)RECLAIM_SECONDS * SECOND;
        fi_av_remove(endpoint.addresses, &route->address, 1, 0);
        routes_attend();
    } else if (is_held && clock_nanoseconds() > route->reclaim_deadline) {
        die("rank %d is lost, but after %d s provider %s still holds a buffer of the program's for it, so no call can "
            "return safely; check the fabric, or leave it out with TUTTI_TRANSPORTS=shm,tcp",
            link->peer, RECLAIM_SECONDS, endpoint.info->fabric_attr->prov_name);
    }
    return !is_held;
}
