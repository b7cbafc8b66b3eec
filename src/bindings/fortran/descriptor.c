/* Reads the compilers' descriptors, and mends what gfortran's get wrong about polymorphic buffers. */
#include "bindings/fortran/call.h"

#include <stdlib.h>
#include <string.h>

enum { C_TYPE_OTHER = -1, C_TYPE_MASK = 0xff };

/* flang's ISO_Fortran_binding.h has a code for each C type. It gives a LOGICAL that of an int_least type or of _Bool.
 */
static enum element_type flang_type(int code)
{
    if ((code >= 12 && code <= 15) || code == 39)
        return TYPE_LOGICAL;
    return code < 1 || code > 38 ? TYPE_OTHER : code <= 24 ? TYPE_INTEGER : code <= 31 ? TYPE_REAL : TYPE_COMPLEX;
}

struct descriptor *fortran_descriptor(struct descriptor *array, const struct c_descriptor *given)
{
    array->base = given->base;
    array->element_bytes = given->element_bytes;
    array->rank = given->rank;
    array->type = (signed char)((given->type & C_TYPE_MASK) <= TYPE_COMPLEX ? given->type & C_TYPE_MASK : TYPE_OTHER);
    array->span = 1;
    for (int i = 0; i < given->rank; i++) {
        array->dimensions[i].stride = given->dimensions[i].stride_bytes;
        array->dimensions[i].lower = 1;
        array->dimensions[i].upper = given->dimensions[i].extent;
    }
    if (fortran_is_from_flang(given))
        array->type = (signed char)flang_type(given->attribute);
    if (fortran_is_from_flang(given) || given->type != C_TYPE_OTHER)
        return array;
    /* For a polymorphic buffer, gfortran describes its own container. That holds the data's pointer or descriptor, a
     * pointer to the type, and for class(*) a length. */
    size_t class_bytes = (given->rank ? fortran_descriptor_size(array) : sizeof(void *)) + sizeof(void *);
    if (given->rank > 0)
        array->type = given->element_bytes == class_bytes ? TYPE_UNSIZED_DERIVED : TYPE_UNSIZED;
    else if (given->element_bytes == class_bytes || given->element_bytes == class_bytes + sizeof(size_t))
        array->base = *(char **)(void *)given->base;
    return array;
}

int64_t fortran_elements(const struct descriptor *array)
{
    int64_t elements = 1;
    for (int i = 0; i < array->rank; i++)
        elements *= fortran_extent(array, i);
    return elements;
}

/* Elements never overlap, so none is larger than the distance to the nearest. */
static int64_t least_stride(const struct descriptor *array)
{
    int64_t least = INT64_MAX;
    for (int i = 0; i < array->rank; i++)
        least = min64(least, llabs(fortran_stride(array, i)));
    return least;
}

/* Whether a datatype is likely to describe one element, rather than a part of one. */
static bool suits_elements(const struct descriptor *array, int datatype)
{
    MPI_Datatype type = HANDLE_FROM_INT(datatype, MPI_DATATYPE_NULL);
    MPI_Count other;
    int combiner;
    if (array->type == TYPE_UNSIZED)
        return type != MPI_BYTE && type != MPI_PACKED && type != MPI_CHARACTER;
    PMPI_Type_get_envelope_c(type, &other, &other, &other, &other, &combiner);
    return combiner != MPI_COMBINER_NAMED;
}

/* An element has the size `large`, or else `small`, which is 0 for any that divides `large`. The call's count and
 * datatype tell which. Returns 0 if they do not. */
static int64_t element_size(const struct descriptor *array, int64_t small, int64_t large, int64_t count, int datatype)
{
    int64_t elements = fortran_elements(array);
    MPI_Count size, extent, bytes;
    int is_dense;
    tutti_Type_measure(datatype, &size, &extent, &is_dense);
    if (extent <= 0 || extent == large || __builtin_mul_overflow(count, extent, &bytes) ||
        bytes > elements * (small ? small : large / 2))
        return large;
    if (suits_elements(array, datatype))
        return small ? small : large % extent == 0 ? extent : 0;
    if (!small || !bytes)
        return bytes ? 0 : large;
    if (bytes <= small || bytes == elements * small || bytes % large != 0)
        return small;
    return bytes % small != 0 ? large : 0;
}

const struct descriptor *fortran_settle(struct fortran_call *call, const struct descriptor *array, int64_t count,
                                        int datatype)
{
    int64_t bytes = array->span;
    if (fortran_elements(array) == 0)
        return array;
    /* A span above a derived type's size is that of an extension, or of the type that it is a component of. */
    if (array->type == TYPE_DERIVED)
        bytes = element_size(array, (int64_t)array->element_bytes, array->span, count, datatype);
    if (array->type >= TYPE_UNSIZED)
        bytes = element_size(array, 0, least_stride(array), count, datatype);
    if (!bytes) {
        call->refusal = "cannot tell the size of this polymorphic array's elements; pass it inside SELECT TYPE";
        return array;
    }
    struct descriptor *settled = memcpy(fortran_scratch(call, 1, sizeof *array), array, fortran_descriptor_size(array));
    settled->element_bytes = (size_t)bytes;
    return settled;
}
