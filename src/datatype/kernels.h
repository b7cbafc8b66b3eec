/* The arithmetic of the predefined reduction operations. */
#pragma once

#include "datatype/cpu.h"

/* The same in every ABI. */
enum op_code {
    OP_USER,
    OP_SUM,
    OP_PROD,
    OP_MIN,
    OP_MAX,
    OP_LAND,
    OP_LOR,
    OP_LXOR,
    OP_BAND,
    OP_BOR,
    OP_BXOR,
    OP_MINLOC,
    OP_MAXLOC,
    OP_REPLACE,
    OP_NO_OP,
    OP_CODES
};

/* How the bits of a predefined type are read. Types that come in five widths are in order of width. */
enum operand {
    OPERAND_OPAQUE,
    OPERAND_BYTE,
    OPERAND_I8,
    OPERAND_I16,
    OPERAND_I32,
    OPERAND_I64,
    OPERAND_I128,
    OPERAND_U8,
    OPERAND_U16,
    OPERAND_U32,
    OPERAND_U64,
    OPERAND_U128,
    OPERAND_LOGICAL8,
    OPERAND_LOGICAL16,
    OPERAND_LOGICAL32,
    OPERAND_LOGICAL64,
    OPERAND_LOGICAL128,
    OPERAND_BFLOAT,
    OPERAND_HALF,
    OPERAND_FLOAT,
    OPERAND_DOUBLE,
    OPERAND_LONG_DOUBLE,
    OPERAND_QUAD,
    OPERAND_HALF_COMPLEX,
    OPERAND_FLOAT_COMPLEX,
    OPERAND_DOUBLE_COMPLEX,
    OPERAND_LONG_DOUBLE_COMPLEX,
    OPERAND_QUAD_COMPLEX,
    OPERAND_SHORT_INT,
    OPERAND_INT_INT,
    OPERAND_LONG_INT,
    OPERAND_FLOAT_INT,
    OPERAND_DOUBLE_INT,
    OPERAND_LONG_DOUBLE_INT,
    OPERAND_FLOAT_FLOAT,
    OPERAND_DOUBLE_DOUBLE,
    OPERANDS
};

/* out[i] = left[i] op right[i] over `bytes` of densely packed elements. `out` may be either input; none of the three
 * need be aligned. */
typedef void reduction_kernel(void *out, const void *left, const void *right, size_t bytes);

/* Null if the op is not defined for the operand. The results have the same bits at each level, which is at most
 * cpu_level. */
reduction_kernel *kernel_for(enum op_code code, enum operand operand, enum cpu_level level);
