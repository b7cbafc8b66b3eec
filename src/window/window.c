/* Making and freeing windows, and what can be asked of one. */
#include "window/window.h"

#include "base/memory.h"
#include "collective/collective.h"
#include "comm/create.h"
#include "comm/memory_kinds.h"
#include "comm/revoke.h"
#include "datatype/device.h"
#include "message/core/loss.h"
#include "object/attribute.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "transport/shared_memory.h"
#include "window/arena.h"
#include "window/epoch.h"
#include "window/failure.h"
#include "window/mapping.h"
#include "window/observer.h"
#include "window/rdma.h"
#include "window/regions.h"
#include "window/serve.h"

#include <inttypes.h>
#include <limits.h>

#define ALIGNMENT_KEY "mpi_minimum_memory_alignment"

const struct window_observer *window_observer;

static const struct info_default {
    const char *key, *value;
} hints[] = {{"no_locks", "false"},
             {"accumulate_ordering", "rar,raw,war,waw"},
             {"accumulate_ops", "same_op_no_op"},
             {"mpi_accumulate_granularity", "0"},
             {"same_size", "false"},
             {"same_disp_unit", "false"},
             {"alloc_shared_noncontig", "false"}};

void window_set_hints(struct win *win, const struct info *info)
{
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        const char *value = info_value(info, hints[i].key);
        if (value || !info_value(win->hints, hints[i].key))
            info_set(win->hints, hints[i].key, value ? value : hints[i].value);
    }
}

static void destroy(struct object *object)
{
    struct win *win = (struct win *)object;
    if (win->checked)
        window_observer->destroyed(win);
    window_stop_serving(win);
    rdma_conceal(win);
    window_release_memory(win);
    regions_free(win);
    free(win->started_ranks);
    free(win->busy_ranks);
    free(win->granted_ranks);
    free(win->targets);
    free(win->failure);
    free(win->missed_write);
    object_release(&win->bytes_type->object);
    object_release(&win->hints->object);
    object_release(&win->comm->object);
}

/* On the parent, so that a revoke of that ends the wait for members that will not come. A later one has no effect. */
static int exchange_exposures(struct win *win, struct comm *parent, struct exposure own)
{
    int size = win->comm->size;
    struct exposure *all = allocate((size_t)size, sizeof *all);
    own.has_fabric = transports.fabric != NULL;
    own.token = win->targets[win->comm->rank].exposure.token;
    int error = collective_allgather_bytes(&own, sizeof own, all, parent);
    windows_in_flux++;             /* What follows depends on where the members are. */
    if (error == MPIX_ERR_REVOKED) /* others may have got past this */
        comm_revoke(win->comm);
    for (int rank = 0; rank < size && !error; rank++) {
        win->targets[rank].exposure = all[rank];
        win->overlaps_mapped |= all[rank].is_in_arena;
        win->may_refuse |= all[rank].memory_kind == MEMORY_ON_DEVICE;
    }
    free(all);
    return error;
}

static int begin(int flavor, int64_t size, int64_t unit, const struct info *info, struct comm *parent,
                 struct win **created)
{
    static uint32_t serial;
    struct comm *comm;
    if (unit < 1)
        return fail(MPI_ERR_DISP, "disp_unit is %" PRId64 ", but must be at least 1", unit);
    int error = loss_check(parent);
    if (error || (error = comm_create(context_next_seed(parent), object_retain(&parent->group->object), NULL,
                                      errhandler_initial(), &comm)))
        return error;
    struct win *win = *created = object_create(OBJECT_WIN, sizeof *win, destroy);
    win->comm = comm;
    win->flavor = flavor;
    win->may_refuse = flavor == MPI_WIN_FLAVOR_DYNAMIC;
    win->size = (MPI_Aint)size;
    win->host_size = size;
    win->bytes_type = object_retain(&datatype_byte->object);
    win->unit = unit > INT_MAX ? MPI_UNDEFINED : (int)unit;
    win->targets = allocate_zeroed((size_t)comm->size, sizeof *win->targets);
    win->busy_ranks = allocate((size_t)comm->size, sizeof *win->busy_ranks);
    win->granted_ranks = allocate((size_t)comm->size, sizeof *win->granted_ranks);
    for (int rank = 0; rank < comm->size; rank++) {
        win->targets[rank].peer = group_peer(comm->group, rank);
        list_init(&win->targets[rank].awaited);
    }
    win->open_token = win->targets[comm->rank].exposure.token = (uint64_t)++serial << 32 | abi_slot(win->object.handle);
    list_init(&win->rdma_transfers);
    list_init(&win->spare_replies);
    list_init(&win->early);
    info_create(&win->hints);
    memory_kinds_keep_assertion(win->hints, info);
    window_set_hints(win, info);
    errhandler_set(&win->object, object_find(OBJECT_ERRHANDLER, (uintptr_t)MPI_ERRORS_ARE_FATAL));
    if (window_observer)
        window_observer->made(win);
    win->plain_ranks = win->checked ? 0 : (unsigned)comm->size;
    window_listen();
    window_watch_losses();
    return MPI_SUCCESS;
}

static int finish(int error, struct win **created)
{
    struct win *win = *created;
    if (!error && !(error = rdma_expose(win)))
        error = loss_check(win->comm);
    windows_in_flux--;
    if (error) {
        error = window_pass_error(win, error);
        if (win->failure) /* other members may have finished making it */
            window_abandon(win);
        object_release(&win->object);
        *created = NULL;
        return error;
    }
    struct target *own = &win->targets[win->comm->rank];
    own->memory = win->bytes_type->place ? NULL : win->base;
    own->is_direct = win->flavor != MPI_WIN_FLAVOR_DYNAMIC && !win->bytes_type->place;
    if (!win->mapping && win->comm->size > 1)
        window_start_serving(win);
    return MPI_SUCCESS;
}

/* Memory that one member cannot use fails the call on all. */
static int exchange_memory(struct win *win, struct comm *parent, int64_t size, int64_t unit)
{
    object_release(&win->bytes_type->object);
    win->bytes_type = object_retain(&datatype_at(datatype_byte, win->base, size)->object);
    int own_error = device_take_failure();
    struct exposure own = {size, unit, 1, size ? shared_heap_key(win->base, (size_t)size) : 0,
                           .is_in_arena = arenas_hold(win->base)};
    own.memory_kind = own_error ? MEMORY_UNUSABLE : win->bytes_type->place ? MEMORY_ON_DEVICE : MEMORY_ON_HOST;
    win->host_size = own.memory_kind == MEMORY_ON_HOST ? size : 0;
    int error = exchange_exposures(win, parent, own);
    if (error || own_error)
        return error ? error : own_error;
    for (int rank = 0; rank < win->comm->size; rank++)
        if (win->targets[rank].exposure.memory_kind == MEMORY_UNUSABLE)
            return fail(MPI_ERR_BUFFER, "rank %d cannot use the GPU memory that it has given as base", rank);
    return MPI_SUCCESS;
}

/* The barrier keeps messages away from a member until it has the others' tokens, which it needs to reply. */
static int create_over_memory(int flavor, void *base, int64_t size, int64_t unit, const struct info *info,
                              struct comm *comm, struct win **created)
{
    int error = begin(flavor, size, unit, info, comm, created);
    if (error)
        return error;
    (*created)->base = base;
    error = exchange_memory(*created, comm, size, unit);
    if (!error && flavor == MPI_WIN_FLAVOR_CREATE)
        error = window_map_heaps(*created);
    return finish(error ? error : collective_barrier((*created)->comm, FORM_INTERNAL, NULL), created);
}

int window_create(void *base, int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                  struct win **created)
{
    if (!base && size > 0)
        return fail(MPI_ERR_ARG, "base is a null pointer, but size is %" PRId64, size);
    return create_over_memory(MPI_WIN_FLAVOR_CREATE, base, size, unit, info, comm, created);
}

int window_create_dynamic(const struct info *info, struct comm *comm, struct win **created)
{
    return create_over_memory(MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1, info, comm, created);
}

/* A wrong hint on one member fails the call on all. */
static int exchange_sizes(struct win *win, struct comm *parent, int64_t size, int64_t unit, const struct info *info)
{
    int64_t alignment = 1;
    int own_error = info_read_alignment(info, &alignment);
    int error = exchange_exposures(win, parent, (struct exposure){size, unit, .alignment = own_error ? 0 : alignment});
    if (error || own_error)
        return error ? error : own_error;
    for (int rank = 0; rank < win->comm->size; rank++)
        if (!win->targets[rank].exposure.alignment)
            return fail(MPI_ERR_INFO_VALUE, "rank %d has given an " ALIGNMENT_KEY " that is no power of two", rank);
    const char *hint = info_value(info, ALIGNMENT_KEY);
    return hint ? info_set(win->hints, ALIGNMENT_KEY, hint) : MPI_SUCCESS;
}

int window_allocate(int64_t size, int64_t unit, const struct info *info, struct comm *comm, void *base_out,
                    struct win **created, int flavor)
{
    int error = begin(flavor, size, unit, info, comm, created);
    if (error)
        return error;
    struct win *win = *created;
    error = exchange_sizes(win, comm, size, unit, info);
    if (!error)
        error = window_provide_memory(win);
    if (!error)
        *(void **)base_out = win->base;
    return finish(error, created);
}

int window_close(struct win *win)
{
    int error = epoch_close_all(win);
    if (!error || !win->failure)
        return error;
    window_abandon(win);
    return window_fail(win);
}

int window_free(MPI_Win *handle)
{
    struct win *win = object_find(OBJECT_WIN, (uintptr_t)*handle);
    if (!win)
        return bad_handle("win", OBJECT_WIN, (uintptr_t)*handle);
    int error = window_close(win);
    bool is_lost = error && win->failure;
    if (!error || is_lost)
        error = attributes_delete_all(&win->object);
    bool frees = !error;
    if (frees && is_lost)
        error = window_fail(win);
    if (error)
        error_blame(&win->object);
    if (frees) {
        object_take_back(&win->object);
        *handle = MPI_WIN_NULL;
    }
    return error;
}

int window_bad_rank(const struct win *win, const char *name, int rank)
{
    return fail(MPI_ERR_RANK, "%s is %d, but the window has ranks 0 to %d", name, rank, win->comm->size - 1);
}

int window_shared_query(struct win *win, int rank, MPI_Aint *size, int64_t *unit, void *base_out)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    if (rank == MPI_PROC_NULL)
        for (rank = 0; rank + 1 < win->comm->size && !win->targets[rank].exposure.size;)
            rank++;
    if (rank < 0 || rank >= win->comm->size)
        return window_bad_rank(win, "rank", rank);
    const struct target *target = &win->targets[rank];
    *size = target->is_direct ? (MPI_Aint)target->exposure.size : 0;
    *unit = target->exposure.unit;
    *(void **)base_out = target->memory;
    win->has_shown_others |= target->memory && rank != win->comm->rank;
    return MPI_SUCCESS;
}

int window_get_attribute(struct win *win, int key, void *value, int *found)
{
    static int model = MPI_WIN_UNIFIED;
    void *predefined = key == MPI_WIN_SIZE            ? (void *)&win->size
                       : key == MPI_WIN_DISP_UNIT     ? &win->unit
                       : key == MPI_WIN_CREATE_FLAVOR ? &win->flavor
                       : key == MPI_WIN_MODEL         ? &model
                                                      : NULL;
    if (!predefined && key != MPI_WIN_BASE)
        return attribute_get(&win->object, key, value, found);
    *(void **)value = predefined ? predefined : win->base;
    *found = true;
    return MPI_SUCCESS;
}

int window_get_attribute_fortran(struct win *win, int key, MPI_Aint *value, int *found)
{
    if (key != MPI_WIN_BASE && key != MPI_WIN_SIZE && key != MPI_WIN_DISP_UNIT && key != MPI_WIN_CREATE_FLAVOR &&
        key != MPI_WIN_MODEL)
        return attribute_get_fortran(&win->object, key, value, found);
    const void *in_c = NULL;
    window_get_attribute(win, key, &in_c, found);
    *value = key == MPI_WIN_BASE ? (MPI_Aint)in_c : key == MPI_WIN_SIZE ? win->size : *(const int *)in_c;
    return MPI_SUCCESS;
}

void window_group(struct win *win, struct group **group)
{
    *group = object_retain(&win->comm->group->object);
}
