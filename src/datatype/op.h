/* Reduction operations. */
#pragma once

#include "datatype/datatype.h"
#include "datatype/kernels.h"

struct op {
    struct object object;
    uint8_t code; /* an enum op_code */
    bool commutative, is_fortran;
    MPI_User_function *function; /* a user's op has one of these two */
    MPI_User_function_c *wide_function;
};

static inline struct op *op_named(MPI_Op handle)
{
    return object_find(OBJECT_OP, (uintptr_t)handle);
}

const char *op_name(enum op_code code);

/* Null unless the op is predefined, and the type is direct and made of one kind of element whose size is a power of two
 * of at most 32 bytes. */
reduction_kernel *op_kernel(const struct op *op, const struct datatype *type);

/* For this CPU; null if the op is not defined for the operand. */
reduction_kernel *op_kernel_for_operand(enum op_code code, enum operand operand);

/* The size of the one predefined type that `type` is made of. */
int64_t datatype_unit_size(const struct datatype *type);

/* Fails with MPI_ERR_OP unless a collective may reduce `type` with `op`. */
int op_check(const struct op *op, const struct datatype *type);

/* The same as a kernel, for any op that op_check accepts, over arrays laid out by `type`. It drops the lock around a
 * user's function. The type is no twin. */
void op_combine(struct op *op, struct datatype *type, void *out, const void *left, const void *right, int64_t count);

static inline void op_reduce_local(const void *in, void *inout, int64_t count, struct datatype *type, struct op *op)
{
    op_combine(op, type, inout, in, inout, count);
}

/* The same where either buffer may be in GPU memory. */
int op_reduce_anywhere(const void *in, void *inout, int64_t count, struct datatype *type, struct op *op);

void op_create(MPI_User_function *function, MPI_User_function_c *wide_function, bool commutative, struct op **op);
void op_set_fortran(struct op *op);
void op_commutative(const struct op *op, int *commutative);
