/* Reduction operations: which types they take, and applying them to arrays of any layout. */
#include "datatype/op.h"

#include "base/lock.h"
#include "base/memory.h"
#include "datatype/predefined.h"
#include "datatype/stage.h"
#include "object/error.h"

#include <limits.h>

enum {
    PACKED_BYTES = 4096,     /* scattered operands are packed this much at a time, to stay in the L1 cache */
    SCRATCH_BYTES = 1 << 16, /* a user's function gets about this much at a time, if its result needs room */
    SCRATCH_ALIGNMENT = _Alignof(max_align_t)
};

/* clang-format off */
#define PREDEFINED(name) [OP_##name] = {"MPI_" #name, MPI_##name}
static const struct {
    const char *name;
    MPI_Op handle;
} predefined_ops[OP_CODES] = {
    PREDEFINED(SUM), PREDEFINED(PROD), PREDEFINED(MIN), PREDEFINED(MAX), PREDEFINED(LAND), PREDEFINED(LOR),
    PREDEFINED(LXOR), PREDEFINED(BAND), PREDEFINED(BOR), PREDEFINED(BXOR), PREDEFINED(MINLOC), PREDEFINED(MAXLOC),
    PREDEFINED(REPLACE), PREDEFINED(NO_OP),
};
/* clang-format on */

static enum cpu_level level;

__attribute__((constructor)) static void define_ops(void)
{
    static struct op ops[OP_CODES];
    for (int code = OP_USER + 1; code < OP_CODES; code++) {
        object_predefine(&ops[code].object, OBJECT_OP, (uintptr_t)predefined_ops[code].handle);
        ops[code].code = code;
        ops[code].commutative = code < OP_REPLACE;
    }
    level = cpu_level();
}

void op_create(MPI_User_function *function, MPI_User_function_c *wide_function, bool commutative, struct op **op)
{
    *op = object_create(OBJECT_OP, sizeof **op, NULL);
    (*op)->commutative = commutative;
    (*op)->function = function;
    (*op)->wide_function = wide_function;
}

void op_set_fortran(struct op *op)
{
    op->is_fortran = true;
}

void op_commutative(const struct op *op, int *commutative)
{
    *commutative = op->commutative;
}

const char *op_name(enum op_code code)
{
    return code == OP_USER ? "an op of its own" : predefined_ops[code].name;
}

reduction_kernel *op_kernel_for_operand(enum op_code code, enum operand operand)
{
    return kernel_for(code, operand, level);
}

/* For the type's packed form. */
static reduction_kernel *packed_kernel(const struct op *op, const struct datatype *type)
{
    const struct predefined *unit = type->shape.unit;
    return unit ? kernel_for(op->code, unit->operand, level) : NULL;
}

int64_t datatype_unit_size(const struct datatype *type)
{
    const struct predefined *unit = type->shape.unit;
    return unit->size ? unit->size : datatype_named(unit->handle)->size;
}

reduction_kernel *op_kernel(const struct op *op, const struct datatype *type)
{
    reduction_kernel *kernel = type->direct ? packed_kernel(op, type) : NULL;
    return kernel && (datatype_unit_size(type) & (datatype_unit_size(type) - 1)) == 0 ? kernel : NULL;
}

int op_check(const struct op *op, const struct datatype *type)
{
    const char *name = predefined_ops[op->code].name;
    if (op->code >= OP_REPLACE)
        return fail(MPI_ERR_OP, "%s is only for one-sided accumulate calls", name);
    if (op->code == OP_USER || packed_kernel(op, type) || type->size == 0)
        return MPI_SUCCESS;
    if (!type->shape.unit)
        return fail(MPI_ERR_OP, "%s is not defined for a datatype that mixes predefined types; use MPI_Op_create",
                    name);
    bool wants_pair = op->code == OP_MINLOC || op->code == OP_MAXLOC;
    return fail(MPI_ERR_OP, "%s is not defined for %s; use %s", name, type->shape.unit->name,
                wants_pair ? "a pair type such as MPI_DOUBLE_INT" : "another datatype, or MPI_Op_create");
}

static NOINLINE void combine_scattered(reduction_kernel *kernel, const struct datatype *type, void *out,
                                       const void *left, const void *right, int64_t bytes)
{
    _Alignas(CACHE_LINE) char a[PACKED_BYTES], b[PACKED_BYTES];
    int64_t most = PACKED_BYTES - PACKED_BYTES % datatype_unit_size(type);
    for (int64_t done = 0; done < bytes; done += most) {
        size_t piece = min64(most, bytes - done);
        layout_pack(type, left, done, a, piece);
        layout_pack(type, right, done, b, piece);
        kernel(a, a, b, piece);
        layout_unpack(type, out, done, a, piece);
    }
}

/* inout[i] = in[i] op inout[i] */
static void call_user(const struct op *op, const struct datatype *type, const void *in, void *inout, int64_t count)
{
    for (int64_t done = 0, piece; done < count; done += piece) {
        MPI_Datatype handle = (MPI_Datatype)type->object.handle;
        if (op->is_fortran)
            memcpy(&handle, &(int){abi_handle_to_int(type->object.handle, (uintptr_t)MPI_DATATYPE_NULL)}, sizeof(int));
        void *in_piece = displace(in, done * type->extent), *inout_piece = displace(inout, done * type->extent);
        piece = op->function ? min64(count - done, INT_MAX) : count;
        lock_release();
        if (op->function)
            op->function(in_piece, inout_piece, &(int){(int)piece}, &handle);
        else
            op->wide_function(in_piece, inout_piece, &(MPI_Count){piece}, &handle);
        lock_acquire();
    }
}

/* left[i] = left[i] op right[i]. A user's function overwrites its right operand, so it gets a copy. */
static void call_user_into_left(const struct op *op, const struct datatype *type, void *left, const void *right,
                                int64_t count)
{
    int64_t step = llabs(type->extent);
    int64_t most = min64(count, 1 + SCRATCH_BYTES / max64(step, 1));
    int64_t low = type->true_lb + min64(0, (most - 1) * type->extent), slack = low & (SCRATCH_ALIGNMENT - 1);
    /* With room for the last element's padding, which an assignment of a struct writes. */
    char *scratch = allocate(slack + (most - 1) * step + max64(type->true_extent, step), 1);
    void *copy = displace(scratch, slack - low);
    for (int64_t done = 0; done < count; done += most) {
        int64_t piece = min64(most, count - done), at = done * type->extent;
        datatype_copy(copy, type, displace(right, at), type, piece * type->size);
        call_user(op, type, displace(left, at), copy, piece);
        datatype_copy(displace(left, at), type, copy, type, piece * type->size);
    }
    free(scratch);
}

static NOINLINE void combine_by_user(struct op *op, struct datatype *type, void *out, const void *left,
                                     const void *right, int64_t count)
{
    /* The function gets a handle of its own, since the program may have freed its one, or may do so meanwhile. */
    bool lend = !type->object.predefined;
    if (lend)
        object_hand_out(object_retain(&type->object));
    type->loans += lend;
    object_retain(&op->object);

    if (out == left && out != right) {
        call_user_into_left(op, type, out, right, count);
    } else {
        if (out != right)
            datatype_copy(out, type, right, type, count * type->size);
        call_user(op, type, left, out, count);
    }

    object_release(&op->object);
    type->loans -= lend;
    if (lend && type->object.handles == 1)
        datatype_drop_twins(type);
    object_take_back(&type->object);
}

void op_combine(struct op *op, struct datatype *type, void *out, const void *left, const void *right, int64_t count)
{
    int64_t bytes = count * type->size, start = type->true_lb;
    if (bytes == 0)
        return;
    if (op->code == OP_USER)
        combine_by_user(op, type, out, left, right, count);
    else if (type->direct)
        packed_kernel(op, type)(displace(out, start), displace(left, start), displace(right, start), bytes);
    else
        combine_scattered(packed_kernel(op, type), type, out, left, right, bytes);
}

int op_reduce_anywhere(const void *in, void *inout, int64_t count, struct datatype *type, struct op *op)
{
    struct stage left, right = {0};
    int error = stage_open(&left, in, 0, count, datatype_at(type, in, count));
    if (!error && !(error = stage_open(&right, inout, 0, count, datatype_at(type, inout, count))) &&
        !(error = stage_in(&left, 0, count)) && !(error = stage_in(&right, 0, count))) {
        op_reduce_local(left.host, right.host, count, right.type, op);
        error = stage_out(&right, 0, count);
    }
    stage_close(&left);
    stage_close(&right);
    return error;
}
