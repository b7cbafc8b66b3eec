/* Checking one-sided operations, and doing those whose target memory is directly accessible. */
#include "window/operation.h"

#include "base/copy.h"
#include "base/memory.h"
#include "datatype/device.h"
#include "datatype/predefined.h"
#include "object/error.h"
#include "window/bulk.h"
#include "window/device.h"
#include "window/epoch.h"
#include "window/failure.h"
#include "window/mapping.h"
#include "window/observer.h"
#include "window/rdma.h"
#include "window/remote.h"

#include <inttypes.h>

static inline ALWAYS_INLINE int check_range(const struct win *win, struct operation *operation, int64_t count)
{
    const struct exposure *exposure = &win->targets[operation->rank].exposure;
    const struct datatype *type = operation->target_type;
    int64_t given = operation->displacement, spread, start = INT64_MAX, end = INT64_MAX;
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC || operation->bytes == 0)
        return MPI_SUCCESS;
    bool overflows = __builtin_mul_overflow(given, exposure->unit, &operation->displacement) ||
                     __builtin_mul_overflow(count - 1, type->extent, &spread) ||
                     __builtin_add_overflow(operation->displacement, type->true_lb, &start) ||
                     __builtin_add_overflow(start, type->true_extent, &end) ||
                     __builtin_add_overflow(start, min64(spread, 0), &start) ||
                     __builtin_add_overflow(end, max64(spread, 0), &end);
    if (likely(!overflows && start >= 0 && end <= exposure->size))
        return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_RANGE,
                "target_disp %" PRId64 " and target_count %" PRId64 " reach from byte %" PRId64 " to %" PRId64
                ", but the window of rank %d has %" PRId64 " bytes",
                given, count, start, end, operation->rank, exposure->size);
}

static inline bool try_enter(struct guard *guard)
{
    return likely(!atomic_exchange_explicit(&guard->accumulating, true, memory_order_acquire));
}

/* False if the window has broken meanwhile. */
static inline bool enter(struct win *win, struct guard *guard)
{
    while (!try_enter(guard))
        for (unsigned spins = 0; atomic_load_explicit(&guard->accumulating, memory_order_relaxed); spins++)
            if (!window_relax(win, spins))
                return false;
    return true;
}

static inline void leave(struct guard *guard)
{
    atomic_store_explicit(&guard->accumulating, false, memory_order_release);
}

/* The usual operation: all its buffers hold `count` of one direct type, it has no request, and there is nothing to
 * report or wait for. Only an atomic one has a `kernel`. False if it is another. */
static inline ALWAYS_INLINE bool try_plainly(struct win *win, int rank, int64_t displacement, int64_t count,
                                             const struct datatype *type, struct action action,
                                             reduction_kernel *kernel, const void *origin, void *result)
{
    if (unlikely((unsigned)rank >= win->plain_ranks || !type->direct || type->true_lb))
        return false;
    const struct target *target = &win->targets[rank];
    int64_t at, bytes;
    if (unlikely(__builtin_mul_overflow(displacement, target->exposure.unit, &at) ||
                 __builtin_mul_overflow(count, type->size, &bytes) || !bytes || !epoch_is_under_way(win, target) ||
                 ((at < 0 || at > target->exposure.size - bytes) && win->flavor != MPI_WIN_FLAVOR_DYNAMIC)))
        return false;
    if (!target->is_direct)
        return bytes <= SHORT_BYTES && (kernel || !target->is_exposed) &&
               remote_try_short(win, rank, (struct piece){action, 0, (uint16_t)bytes, at}, origin, result);
    char *memory = target->memory + at;
    struct guard *guard = kernel && win->mapping ? guard_of(win, rank) : NULL;
    if (guard && !try_enter(guard))
        return false;
    if (action.fetches)
        action_copy(result, memory, (size_t)bytes);
    if (kernel && action.op < OP_REPLACE)
        kernel(memory, memory, origin, (size_t)bytes);
    else
        action_apply(action, memory, origin, (size_t)bytes);
    if (guard)
        leave(guard);
    return true;
}

static NOINLINE void accumulate_scattered(const struct operation *operation, void *target)
{
    static char origin[PIECE_BYTES], gathered[PIECE_BYTES];
    for (int64_t offset = 0, most = PIECE_BYTES - PIECE_BYTES % operation->unit; offset < operation->bytes;
         offset += most) {
        size_t bytes = (size_t)min64(most, operation->bytes - offset);
        datatype_pack(operation->origin_type, operation->origin, offset, origin, bytes);
        datatype_pack(operation->target_type, target, offset, gathered, bytes);
        action_apply(operation->action, gathered, origin, bytes);
        datatype_unpack(operation->target_type, target, offset, gathered, bytes);
    }
}

static inline void copy(void *to, const struct datatype *to_type, const void *from, const struct datatype *from_type,
                        int64_t bytes)
{
    if (likely(bytes <= COPY_SMALL_LIMIT && to_type->direct && from_type->direct))
        copy_small(displace(to, to_type->true_lb), displace(from, from_type->true_lb), (size_t)bytes);
    else
        datatype_copy(to, to_type, from, from_type, bytes);
}

static int operate_directly(struct win *win, const struct operation *operation)
{
    struct action action = operation->action;
    const struct datatype *type = operation->target_type, *origin_type = operation->origin_type;
    void *target = displace(win->targets[operation->rank].memory, operation->displacement);
    struct guard *guard = operation->is_atomic && win->mapping ? guard_of(win, operation->rank) : NULL;
    if (guard && !enter(win, guard))
        return window_fail(win);
    if (action.fetches)
        copy(operation->result, operation->result_type, target, type, operation->bytes);
    if (action.op == OP_REPLACE && !action.compares)
        copy(target, type, operation->origin, origin_type, operation->bytes);
    else if (action.op != OP_NO_OP && type->direct && origin_type->direct)
        action_apply(action, displace(target, type->true_lb), displace(operation->origin, origin_type->true_lb),
                     (size_t)operation->bytes);
    else if (action.op != OP_NO_OP)
        accumulate_scattered(operation, target);
    if (guard)
        leave(guard);
    return MPI_SUCCESS;
}

static int operate_remotely(struct win *win, const struct operation *operation, struct request **request)
{
    bool is_started = false;
    int error = rdma_suits(win, operation) ? rdma_operate(win, operation, request, &is_started) : MPI_SUCCESS;
    if (error || is_started)
        return error;
    bool lasts = request && (operation->action.fetches || bulk_suits(operation));
    struct request *pending = lasts ? request_create_for(&win->object) : NULL;
    error = remote_operate(win, operation, pending);
    if (pending && error)
        request_free(pending);
    else if (pending)
        *request = pending;
    return error;
}

static inline ALWAYS_INLINE int admit(struct win *win, struct operation *operation, int64_t target_count)
{
    int error = check_range(win, operation, target_count);
    return likely(!error) ? epoch_admit(win, operation->rank) : error;
}

/* The target_count of an operation that comes back from the observer. This way, others pay for no test. */
enum { OBSERVED = -1 };

static int operate(struct win *win, struct operation *operation, int64_t target_count, struct request **request);

static COLD int perform_observed(struct win *win, const struct operation *operation, struct request **request)
{
    struct operation admitted = *operation;
    return operate(win, &admitted, OBSERVED, request);
}

static COLD NOINLINE int observe(struct win *win, struct operation *operation, int64_t target_count,
                                 struct request **request)
{
    int error = admit(win, operation, target_count);
    return error || operation->bytes == 0 ? error : window_observer->operate(win, operation, request, perform_observed);
}

static NOINLINE int operate(struct win *win, struct operation *operation, int64_t target_count,
                            struct request **request)
{
    int rank = operation->rank;
    if (request)
        *request = &finished_send;
    if (likely((unsigned)rank < win->plain_ranks)) {
        int error = admit(win, operation, target_count);
        if (unlikely(error) || operation->bytes == 0)
            return error;
    } else if ((unsigned)rank >= (unsigned)win->comm->size) {
        return rank == MPI_PROC_NULL ? MPI_SUCCESS : window_bad_rank(win, "target_rank", rank);
    } else if (target_count != OBSERVED) {
        return observe(win, operation, target_count, request);
    }
    if (!win->targets[rank].is_direct)
        return operate_remotely(win, operation, request);
    return operate_directly(win, operation);
}

/* Others spin while a guard is held, so device buffers are copied before and after that. */
static NOINLINE int operate_staged(struct win *win, struct operation *operation, int64_t target_count,
                                   struct request **request)
{
    int rank = operation->rank;
    if ((unsigned)rank >= (unsigned)win->comm->size || !win->targets[rank].is_direct || !operation->bytes)
        return operate(win, operation, target_count, request);
    struct operation staged = *operation;
    bool stages_origin = window_reads_device(operation), stages_result = window_writes_device(operation);
    int error = stages_origin ? window_stage_origin(&staged) : MPI_SUCCESS;
    if (error)
        return error;
    if (stages_result) {
        staged.result_type = datatype_byte;
        error = window_make_room(operation->bytes, &staged.result);
    }
    if (!error && !(error = operate(win, &staged, target_count, request)) && stages_result)
        error = device_unpack(operation->result_type, operation->result, 0, staged.result, (size_t)operation->bytes);
    free(stages_origin ? (void *)staged.origin : NULL);
    free(stages_result ? staged.result : NULL);
    return error;
}

static inline int operate_atomically(struct win *win, struct operation *operation, int64_t target_count,
                                     struct request **request)
{
    if (gpu_is_possible())
        return operate_staged(win, operation, target_count, request);
    return operate(win, operation, target_count, request);
}

/* As in a message, what is moved must fit where it goes. */
static inline int check_fit(const char *from, int64_t bytes, const char *to, int64_t count, const struct datatype *type)
{
    int64_t room;
    if (unlikely(__builtin_mul_overflow(count, type->size, &room)))
        return fail(MPI_ERR_COUNT, "the %s's count, %" PRId64 ", makes more bytes than can be counted", to, count);
    if (likely(bytes <= room))
        return MPI_SUCCESS;
    return fail(MPI_ERR_TRUNCATE, "the %s has %" PRId64 " bytes, but the %s has room for %" PRId64, from, bytes, to,
                room);
}

static NOINLINE int put_generally(const void *origin, int64_t origin_count, struct datatype *origin_type, int rank,
                                  int64_t displacement, int64_t target_count, struct datatype *target_type,
                                  struct win *win, struct request **request)
{
    struct operation put = {.action = {.op = OP_REPLACE},
                            .rank = rank,
                            .displacement = displacement,
                            .bytes = origin_count * origin_type->size,
                            .unit = 1,
                            .origin = origin,
                            .origin_type = origin_type,
                            .target_type = target_type};
    int error =
        rank == MPI_PROC_NULL ? MPI_SUCCESS : check_fit("origin", put.bytes, "target", target_count, target_type);
    return error ? error : operate(win, &put, target_count, request);
}

int window_put(const void *origin, int64_t origin_count, struct datatype *origin_type, int rank, int64_t displacement,
               int64_t target_count, struct datatype *target_type, struct win *win, struct request **request)
{
    if (likely(!request && origin_type == target_type && origin_count == target_count &&
               try_plainly(win, rank, displacement, target_count, target_type, (struct action){.op = OP_REPLACE}, NULL,
                           origin, NULL)))
        return MPI_SUCCESS;
    return put_generally(origin, origin_count, origin_type, rank, displacement, target_count, target_type, win,
                         request);
}

static NOINLINE int get_generally(void *origin, int64_t origin_count, struct datatype *origin_type, int rank,
                                  int64_t displacement, int64_t target_count, struct datatype *target_type,
                                  struct win *win, struct request **request)
{
    struct operation get = {.action = {.op = OP_NO_OP, .fetches = true},
                            .rank = rank,
                            .displacement = displacement,
                            .unit = 1,
                            .result = origin,
                            .result_type = origin_type,
                            .target_type = target_type};
    int error = check_fit("origin", 0, "target", target_count, target_type);
    get.bytes = error ? 0 : target_count * target_type->size;
    if (!error && rank != MPI_PROC_NULL)
        error = check_fit("target", get.bytes, "origin", origin_count, origin_type);
    return error ? error : operate(win, &get, target_count, request);
}

int window_get(void *origin, int64_t origin_count, struct datatype *origin_type, int rank, int64_t displacement,
               int64_t target_count, struct datatype *target_type, struct win *win, struct request **request)
{
    if (likely(!request && origin_type == target_type && origin_count == target_count &&
               try_plainly(win, rank, displacement, target_count, target_type,
                           (struct action){.op = OP_NO_OP, .fetches = true}, NULL, NULL, origin)))
        return MPI_SUCCESS;
    return get_generally(origin, origin_count, origin_type, rank, displacement, target_count, target_type, win,
                         request);
}

static inline int check_elements(const char *name, const struct datatype *type, const struct predefined *unit)
{
    if (likely(type->size == 0 || type->shape.unit == unit ||
               (type->shape.unit && type->shape.unit->operand == unit->operand)))
        return MPI_SUCCESS;
    return fail(MPI_ERR_TYPE, "the target is made of %s, so the %s must be too", unit->name, name);
}

/* Settles the action and the unit of an accumulate. */
static inline int prepare(struct operation *operation, const struct op *op, int64_t target_count)
{
    const struct predefined *unit = operation->target_type->shape.unit;
    if (unlikely(op->code == OP_USER || (op->code == OP_NO_OP && !operation->result_type)))
        return fail(MPI_ERR_OP, op->code == OP_USER ? "a one-sided call takes only a predefined op"
                                                    : "MPI_NO_OP is only for the calls that fetch");
    if (operation->target_type->size == 0)
        return MPI_SUCCESS;
    if (unlikely(!unit))
        return fail(MPI_ERR_TYPE, "the target's datatype mixes predefined types, which an accumulate does not allow");
    operation->action = (struct action){op->code, unit->operand, operation->result_type != NULL, false};
    operation->unit = datatype_unit_size(operation->target_type);
    if (unlikely(op->code < OP_REPLACE && !op_kernel_for_operand(op->code, unit->operand)))
        return target_count ? op_check(op, operation->target_type) : MPI_SUCCESS;
    return MPI_SUCCESS;
}

static inline ALWAYS_INLINE bool try_atomic_plainly(struct win *win, int rank, int64_t displacement, int64_t count,
                                                    const struct datatype *type, const struct op *op,
                                                    const void *origin, void *result)
{
    const struct predefined *unit = type->shape.unit;
    if (unlikely(!type->object.predefined || !unit || op->code == OP_USER ||
                 (op->code == OP_NO_OP ? !result : !origin)))
        return false;
    reduction_kernel *kernel = op_kernel_for_operand(op->code, unit->operand);
    struct action action = {op->code, unit->operand, result != NULL, false};
    return kernel && try_plainly(win, rank, displacement, count, type, action, kernel, origin, result);
}

int window_accumulate(const void *origin, int64_t origin_count, struct datatype *origin_type, void *result,
                      int64_t result_count, struct datatype *result_type, int rank, int64_t displacement,
                      int64_t target_count, struct datatype *target_type, struct op *op, struct win *win,
                      struct request **request)
{
    if (likely(!request && !result_type && origin_type && origin_type == target_type && origin_count == target_count &&
               try_atomic_plainly(win, rank, displacement, target_count, target_type, op, origin, NULL)))
        return MPI_SUCCESS;
    struct operation operation = {.is_atomic = true,
                                  .rank = rank,
                                  .displacement = displacement,
                                  .origin = origin,
                                  .result = result,
                                  .origin_type = origin_type,
                                  .result_type = result_type,
                                  .target_type = target_type};
    int error = prepare(&operation, op, target_count);
    operation.bytes = origin_type ? origin_count * origin_type->size : 0;
    if (!error && rank != MPI_PROC_NULL)
        error = check_fit("origin", operation.bytes, "target", target_count, target_type);
    if (error)
        return error;
    int64_t target_bytes = rank == MPI_PROC_NULL ? 0 : target_count * target_type->size;
    if (target_bytes && operation.bytes)
        error = check_elements("origin", origin_type, target_type->shape.unit);
    if (!error && target_bytes && result_type &&
        !(error = check_elements("result", result_type, target_type->shape.unit)))
        error = check_fit("target", target_bytes, "result", result_count, result_type);
    if (!error && result_type && operation.bytes < target_bytes) {
        /* What the origin does not cover is fetched all the same. */
        struct operation fetch = operation;
        fetch.action.op = OP_NO_OP;
        fetch.bytes = target_bytes;
        error = operate_atomically(win, &fetch, target_count, request);
        operation.action.fetches = false;
        request = NULL;
    }
    return error ? error : operate_atomically(win, &operation, target_count, request);
}

static inline int check_single(const void *origin, bool needs_origin, const void *result, const struct datatype *type)
{
    if (unlikely(!type->object.predefined && type->shape.layout && type->size != datatype_unit_size(type)))
        return fail(MPI_ERR_TYPE, "datatype must be a predefined one");
    if (unlikely((needs_origin && !origin) || !result))
        return fail(MPI_ERR_BUFFER, "%s is a null pointer", result ? "origin_addr" : "result_addr");
    return MPI_SUCCESS;
}

static NOINLINE int fetch_and_op_generally(const void *origin, void *result, struct datatype *type, int rank,
                                           int64_t displacement, struct op *op, struct win *win)
{
    struct operation operation = {.is_atomic = true,
                                  .rank = rank,
                                  .displacement = displacement,
                                  .bytes = type->size,
                                  .origin = origin,
                                  .result = result,
                                  .origin_type = type,
                                  .result_type = type,
                                  .target_type = type};
    if (unlikely(type->place)) {
        operation.target_type = type = datatype_plain(type);
        operation.origin_type = datatype_at(type, origin, op->code != OP_NO_OP);
        operation.result_type = datatype_at(type, result, 1);
    }
    int error = prepare(&operation, op, 1);
    if (!error && rank != MPI_PROC_NULL)
        error = check_single(origin, op->code != OP_NO_OP, result, type);
    return error ? error : operate_atomically(win, &operation, 1, NULL);
}

int window_fetch_and_op(const void *origin, void *result, struct datatype *type, int rank, int64_t displacement,
                        struct op *op, struct win *win)
{
    if (likely(result && try_atomic_plainly(win, rank, displacement, 1, type, op, origin, result)))
        return MPI_SUCCESS;
    return fetch_and_op_generally(origin, result, type, rank, displacement, op, win);
}

static inline ALWAYS_INLINE bool is_comparable(const struct datatype *type)
{
    const struct predefined *unit = type->shape.unit;
    return unit && unit->operand >= OPERAND_BYTE && unit->operand <= OPERAND_LOGICAL128 && type->direct;
}

static inline ALWAYS_INLINE int check_swap(const void *origin, const void *compare, const void *result,
                                           const struct datatype *type)
{
    if (!origin || !compare)
        return fail(MPI_ERR_BUFFER, "%s is a null pointer", origin ? "compare_addr" : "origin_addr");
    return check_single(origin, true, result, type);
}

/* `both` holds the origin's value, and then the one to compare with. */
static inline ALWAYS_INLINE int swap_generally(const char *both, void *result, struct datatype *result_type,
                                               struct datatype *type, int rank, int64_t displacement, struct win *win)
{
    struct operation operation = {.action = {OP_REPLACE, type->shape.unit->operand, true, true},
                                  .is_atomic = true,
                                  .rank = rank,
                                  .displacement = displacement,
                                  .bytes = type->size,
                                  .unit = type->size,
                                  .origin = both,
                                  .result = result,
                                  .origin_type = datatype_byte,
                                  .result_type = result_type,
                                  .target_type = type};
    return operate_atomically(win, &operation, 1, NULL);
}

/* For a twin, or a type that will not do. */
static NOINLINE int swap_unusually(const void *origin, const void *compare, void *result, struct datatype *type,
                                   int rank, int64_t displacement, struct win *win)
{
    char both[32];
    type = datatype_plain(type);
    if (!is_comparable(type))
        return fail(MPI_ERR_TYPE, "datatype must be a predefined integer, logical or byte type");
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int error = check_swap(origin, compare, result, type);
    if (error)
        return error;
    datatype_pack(datatype_at(type, origin, 1), origin, 0, both, (size_t)type->size);
    datatype_pack(datatype_at(type, compare, 1), compare, 0, both + type->size, (size_t)type->size);
    struct datatype *result_type = datatype_at(type, result, 1);
    error = device_take_failure();
    return error ? error : swap_generally(both, result, result_type, type, rank, displacement, win);
}

int window_compare_and_swap(const void *origin, const void *compare, void *result, struct datatype *type, int rank,
                            int64_t displacement, struct win *win)
{
    char both[32];
    if (unlikely(!is_comparable(type)))
        return swap_unusually(origin, compare, result, type, rank, displacement, win);
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int error = check_swap(origin, compare, result, type);
    if (error)
        return error;
    memcpy(both, origin, (size_t)type->size);
    memcpy(both + type->size, compare, (size_t)type->size);
    uint8_t operand = type->shape.unit->operand;
    if (likely(try_plainly(win, rank, displacement, 1, type, (struct action){OP_REPLACE, operand, true, true},
                           op_kernel_for_operand(OP_REPLACE, operand), both, result)))
        return MPI_SUCCESS;
    return swap_generally(both, result, type, type, rank, displacement, win);
}
