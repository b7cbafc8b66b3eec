/* This rank's libfabric endpoint, and the registration of memory with it. */
#pragma once

#include "transport/fabric/fabric.h"
#include "transport/fabric/fabric_device.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

enum {
    FABRIC_FRAME_BYTES = 16384,
    FABRIC_PACKET_BYTES = FABRIC_FRAME_BYTES + 64, /* with its header */
    FABRIC_RECEIVES = 64,
    /* Receives are used in turn, so few stay in the cache. Without a device, the kernel holds what finds none. */
    FABRIC_SOFTWARE_RECEIVES = 8
};

struct endpoint {
    struct fi_info *info;
    struct provider provider;
    int64_t lockable; /* bytes, or INT64_MAX if no limit binds */
    const char *rxm_buffer_size;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *ep;
    int wait_descriptor; /* -1 if the provider has none */
    const char *(*error_text)(int error);
    struct {
        void *handle;
        __typeof__(fi_version) *version;
        __typeof__(fi_getinfo) *getinfo;
        __typeof__(fi_freeinfo) *freeinfo;
        __typeof__(fi_fabric) *fabric;
    } library;
    struct fi_info *candidates;
    uint64_t next_key;
    char *failure; /* where to word one, while it is opened */
};

extern HIDDEN struct endpoint endpoint;

/* On failure it words the cause, and leaves nothing open. */
bool endpoint_open(struct card *card, char failure[static FABRIC_FAILURE_BYTES]);

/* Adds to the words of a failure, if the limit on locked memory may be its cause. */
void endpoint_name_limit(char failure[static FABRIC_FAILURE_BYTES]);

/* Regions that receives are posted in can be closed only between these two. */
void endpoint_stop(void);
void endpoint_close(void);

/* The threads that the provider has started. */
int endpoint_thread_count(void);

/* These two give 0 or a negative error. For memory that only this side names, the region is null unless the provider
 * demands one. */
int region_open(const void *bytes, size_t length, uint64_t access, struct fid_mr **region);
int region_open_local(const void *bytes, size_t length, uint64_t access, struct fid_mr **region);
void region_close(struct fid_mr *region);

static inline void *region_descriptor(struct fid_mr *region)
{
    return region ? fi_mr_desc(region) : NULL;
}
