/* The tables of predefined datatypes, which are registered when the library is loaded. */
#include "datatype/predefined.h"

#include "datatype/kernels.h"

#include <wchar.h>

#define BY_WIDTH(narrowest, type) ((narrowest) + (sizeof(type) > 1) + (sizeof(type) > 2) + (sizeof(type) > 4))

/* clang-format off */
#define SIZED(handle, operand, size, alignment) {#handle, handle, operand, size, alignment}
#define BASIC(handle, operand, type) {#handle, handle, operand, sizeof(type), _Alignof(type)}
#define LOGICAL(handle, type) {#handle, handle, BY_WIDTH(OPERAND_LOGICAL8, type), sizeof(type), _Alignof(type)}
#define INTEGER(handle, type) \
    {#handle, handle, BY_WIDTH((type)-1 < 1 ? OPERAND_I8 : OPERAND_U8, type), sizeof(type), _Alignof(type)}
#define PAIR(handle, operand, value, index) {{#handle, handle, operand, 0, 0}, value, index}
/* clang-format on */

/* A row's number is the `element` of its layout. */
static const struct predefined basics[] = {
    BASIC(MPI_BYTE, OPERAND_BYTE, char),
    BASIC(MPI_PACKED, OPERAND_OPAQUE, char),
    BASIC(MPI_WCHAR, OPERAND_OPAQUE, wchar_t),
    INTEGER(MPI_CHAR, char),
    INTEGER(MPI_SIGNED_CHAR, signed char),
    INTEGER(MPI_UNSIGNED_CHAR, unsigned char),
    INTEGER(MPI_SHORT, short),
    INTEGER(MPI_UNSIGNED_SHORT, unsigned short),
    INTEGER(MPI_INT, int),
    INTEGER(MPI_UNSIGNED, unsigned),
    INTEGER(MPI_LONG, long),
    INTEGER(MPI_UNSIGNED_LONG, unsigned long),
    INTEGER(MPI_LONG_LONG_INT, long long),
    INTEGER(MPI_UNSIGNED_LONG_LONG, unsigned long long),
    INTEGER(MPI_INT8_T, int8_t),
    INTEGER(MPI_UINT8_T, uint8_t),
    INTEGER(MPI_INT16_T, int16_t),
    INTEGER(MPI_UINT16_T, uint16_t),
    INTEGER(MPI_INT32_T, int32_t),
    INTEGER(MPI_UINT32_T, uint32_t),
    INTEGER(MPI_INT64_T, int64_t),
    INTEGER(MPI_UINT64_T, uint64_t),
    INTEGER(MPI_AINT, MPI_Aint),
    INTEGER(MPI_OFFSET, MPI_Offset),
    INTEGER(MPI_COUNT, MPI_Count),
    INTEGER(MPI_CHARACTER, unsigned char),
    INTEGER(MPI_INTEGER, MPI_Fint),
    INTEGER(MPI_INTEGER1, int8_t),
    INTEGER(MPI_INTEGER2, int16_t),
    INTEGER(MPI_INTEGER4, int32_t),
    INTEGER(MPI_INTEGER8, int64_t),
    LOGICAL(MPI_C_BOOL, bool),
    LOGICAL(MPI_CXX_BOOL, bool),
    LOGICAL(MPI_LOGICAL, MPI_Fint),
    LOGICAL(MPI_LOGICAL1, int8_t),
    LOGICAL(MPI_LOGICAL2, int16_t),
    LOGICAL(MPI_LOGICAL4, int32_t),
    LOGICAL(MPI_LOGICAL8, int64_t),
    BASIC(MPI_FLOAT, OPERAND_FLOAT, float),
    BASIC(MPI_REAL, OPERAND_FLOAT, float),
    BASIC(MPI_REAL4, OPERAND_FLOAT, float),
    BASIC(MPI_C_COMPLEX, OPERAND_FLOAT_COMPLEX, float _Complex),
    BASIC(MPI_CXX_FLOAT_COMPLEX, OPERAND_FLOAT_COMPLEX, float _Complex),
    BASIC(MPI_COMPLEX, OPERAND_FLOAT_COMPLEX, float _Complex),
    BASIC(MPI_COMPLEX8, OPERAND_FLOAT_COMPLEX, float _Complex),
    BASIC(MPI_DOUBLE, OPERAND_DOUBLE, double),
    BASIC(MPI_DOUBLE_PRECISION, OPERAND_DOUBLE, double),
    BASIC(MPI_REAL8, OPERAND_DOUBLE, double),
    BASIC(MPI_C_DOUBLE_COMPLEX, OPERAND_DOUBLE_COMPLEX, double _Complex),
    BASIC(MPI_CXX_DOUBLE_COMPLEX, OPERAND_DOUBLE_COMPLEX, double _Complex),
    BASIC(MPI_DOUBLE_COMPLEX, OPERAND_DOUBLE_COMPLEX, double _Complex),
    BASIC(MPI_COMPLEX16, OPERAND_DOUBLE_COMPLEX, double _Complex),
    BASIC(MPI_LONG_DOUBLE, OPERAND_LONG_DOUBLE, long double),
    BASIC(MPI_C_LONG_DOUBLE_COMPLEX, OPERAND_LONG_DOUBLE_COMPLEX, long double _Complex),
    BASIC(MPI_CXX_LONG_DOUBLE_COMPLEX, OPERAND_LONG_DOUBLE_COMPLEX, long double _Complex),
    SIZED(MPI_INTEGER16, OPERAND_I128, 16, 16),
    SIZED(MPI_LOGICAL16, OPERAND_LOGICAL128, 16, 16),
    SIZED(MPI_REAL2, OPERAND_HALF, 2, 2),
    SIZED(MPI_COMPLEX4, OPERAND_HALF_COMPLEX, 4, 2),
    SIZED(MPI_REAL16, OPERAND_QUAD, 16, 16),
    SIZED(MPI_COMPLEX32, OPERAND_QUAD_COMPLEX, 32, 16),
    SIZED(MPIX_C_FLOAT16, OPERAND_HALF, 2, 2),
#ifdef MPIX_C_SHORT_FLOAT_COMPLEX
    SIZED(MPIX_C_SHORT_FLOAT_COMPLEX, OPERAND_HALF_COMPLEX, 4, 2),
    SIZED(MPIX_CXX_SHORT_FLOAT_COMPLEX, OPERAND_HALF_COMPLEX, 4, 2),
#endif
#ifdef MPIX_BFLOAT16
    SIZED(MPIX_BFLOAT16, OPERAND_BFLOAT, 2, 2),
#endif
};

static const struct pair_type {
    struct predefined predefined;
    MPI_Datatype value, index;
} pairs[] = {
    PAIR(MPI_SHORT_INT, OPERAND_SHORT_INT, MPI_SHORT, MPI_INT),
    PAIR(MPI_2INT, OPERAND_INT_INT, MPI_INT, MPI_INT),
    PAIR(MPI_LONG_INT, OPERAND_LONG_INT, MPI_LONG, MPI_INT),
    PAIR(MPI_FLOAT_INT, OPERAND_FLOAT_INT, MPI_FLOAT, MPI_INT),
    PAIR(MPI_DOUBLE_INT, OPERAND_DOUBLE_INT, MPI_DOUBLE, MPI_INT),
    PAIR(MPI_LONG_DOUBLE_INT, OPERAND_LONG_DOUBLE_INT, MPI_LONG_DOUBLE, MPI_INT),
    PAIR(MPI_2INTEGER, OPERAND_INT_INT, MPI_INTEGER, MPI_INTEGER),
    PAIR(MPI_2REAL, OPERAND_FLOAT_FLOAT, MPI_REAL, MPI_REAL),
    PAIR(MPI_2DOUBLE_PRECISION, OPERAND_DOUBLE_DOUBLE, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION),
};

static struct layout basic_layouts[COUNT_OF(basics)];
static struct datatype basic_types[COUNT_OF(basics)], pair_types[COUNT_OF(pairs)];
static struct builder pair_builder;

struct datatype *const datatype_byte = basic_types;

const struct predefined *predefined_element(uint8_t element)
{
    return &basics[element];
}

/* The other types have the standard's size on every supported machine. */
int predefined_external_size(const struct predefined *type)
{
    if (type->handle == MPI_WCHAR)
        return 2;
    if (type->handle == MPI_LONG || type->handle == MPI_UNSIGNED_LONG)
        return 4;
    if (type->handle == MPI_AINT)
        return 8;
    if (type->operand == OPERAND_LONG_DOUBLE)
        return 16;
    return type->operand == OPERAND_LONG_DOUBLE_COMPLEX ? 32 : type->size;
}

void predefined_pair(const struct datatype *value, const struct datatype *index, struct datatype **pair)
{
    *pair = NULL;
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (datatype_named(pairs[i].value) == value && datatype_named(pairs[i].index) == index)
            *pair = &pair_types[i];
}

static void define(struct datatype *type, MPI_Datatype handle, const char *name, struct shape shape)
{
    object_predefine(&type->object, OBJECT_DATATYPE, (uintptr_t)handle);
    datatype_take_shape(type, &shape);
    type->committed = true;
    object_set_default_name(&type->object, name);
}

static struct shape basic_shape(size_t number)
{
    const struct predefined *row = &basics[number];
    struct layout *layout = &basic_layouts[number];
    *layout = (struct layout){.kind = LAYOUT_BASIC, .element = number, .size = row->size, .elements = 1, .runs = 1};
    return (struct shape){.layout = layout,
                          .size = row->size,
                          .external_size = predefined_external_size(row),
                          .true_ub = row->size,
                          .alignment = row->alignment,
                          .unit = row};
}

static struct shape pair_shape(const struct pair_type *pair)
{
    const struct shape *value = &datatype_named(pair->value)->shape, *index = &datatype_named(pair->index)->shape;
    struct block_list list = block_list_begin(&pair_builder, 2);
    block_list_add(&list, value, 1, value->size, 0);
    block_list_add(&list, index, 1, index->size, round_up(value->size, index->alignment));
    struct shape shape = block_list_end(&list);
    shape.unit = &pair->predefined;
    return shape;
}

__attribute__((constructor)) static void define_datatypes(void)
{
    for (size_t i = 0; i < COUNT_OF(basics); i++)
        define(&basic_types[i], basics[i].handle, basics[i].name, basic_shape(i));
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        define(&pair_types[i], pairs[i].predefined.handle, pairs[i].predefined.name, pair_shape(&pairs[i]));
    static struct datatype lb, ub;
    define(&lb, MPI_LB, "MPI_LB", (struct shape){.has_lb_marker = true});
    define(&ub, MPI_UB, "MPI_UB", (struct shape){.has_ub_marker = true});
}

__attribute__((destructor)) static void free_pair_layouts(void)
{
    layouts_free(pair_builder.owned);
}
