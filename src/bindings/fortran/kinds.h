/* Checks that a datatype has the size that the caller's compiler gave its Fortran type. They end the job if not. */
#pragma once

#include "bindings/fortran/call.h"
#include "bindings/fortran/compiled.h"

#include <stdatomic.h>

/* A segment of code from which calls have come. */
struct caller {
    uintptr_t start, size;
    struct caller *next;
    char *path; /* empty for the program itself */
    struct compiled compiled;
};

/* The latest to be found that has the usual kinds; at first an empty one. */
extern HIDDEN _Atomic(const struct caller *) fortran_usual_caller;

static inline bool fortran_is_usual_caller(const void *return_address)
{
    const struct caller *usual = atomic_load_explicit(&fortran_usual_caller, memory_order_acquire);
    return (uintptr_t)return_address - usual->start < usual->size;
}

void fortran_examine_caller(const void *return_address, const char *function, int datatype);
void fortran_examine_buffer(const void *return_address, const char *function, int datatype,
                            const struct descriptor *buffer, int64_t count);

/* Macros, so that the return address is the wrapper's own. */
#define FORTRAN_CHECK_KIND(function, datatype)                    \
    (likely(fortran_is_usual_caller(__builtin_return_address(0))) \
         ? (void)0                                                \
         : fortran_examine_caller(__builtin_return_address(0), function, datatype))

#define FORTRAN_CHECK_BUFFER(function, datatype, buffer, count)                                          \
    (likely(fortran_is_usual_caller(__builtin_return_address(0)) && fortran_is_narrow(buffer, datatype)) \
         ? (void)0                                                                                       \
         : fortran_examine_buffer(__builtin_return_address(0), function, datatype, buffer, count))

/* True for the common buffers whose elements are plainly no wider than the datatype's. */
static inline bool fortran_is_narrow(const struct descriptor *buffer, int datatype)
{
    MPI_Datatype type = HANDLE_FROM_INT(datatype, MPI_DATATYPE_NULL);
    return buffer->element_bytes <= (type == MPI_DOUBLE_PRECISION || type == MPI_REAL8 ? 8 : 4);
}
