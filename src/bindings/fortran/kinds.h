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

const struct caller *fortran_caller_at(const void *return_address);

/* The latest to be found that has the usual kinds; at first an empty one. */
extern HIDDEN _Atomic(const struct caller *) fortran_usual_caller;

static inline bool fortran_is_usual_caller(const void *return_address)
{
    const struct caller *usual = atomic_load_explicit(&fortran_usual_caller, memory_order_acquire);
    return (uintptr_t)return_address - usual->start < usual->size;
}

void fortran_examine(const void *return_address, const char *function, int datatype, const struct descriptor *buffer,
                     int64_t count);
void fortran_defer(const void *return_address, int datatype);

/* Macros, so that the return address is the wrapper's own. */
#define FORTRAN_CHECK_KIND(function, datatype)                    \
    (likely(fortran_is_usual_caller(__builtin_return_address(0))) \
         ? (void)0                                                \
         : fortran_examine(__builtin_return_address(0), function, datatype, NULL, 0))

/* For a part of a new datatype or of a view. mpi_f08 can wait, and judge by the buffer that it is used for. */
#define FORTRAN_DEFER_KIND(datatype) fortran_defer(__builtin_return_address(0), datatype)

#define FORTRAN_CHECK_BUFFER(function, datatype, buffer, count)                                          \
    (likely(fortran_is_usual_caller(__builtin_return_address(0)) && fortran_is_narrow(buffer, datatype)) \
         ? (void)0                                                                                       \
         : fortran_examine(__builtin_return_address(0), function, datatype, buffer, count))

/* True for the common buffers whose elements are plainly no wider than the datatype's. */
static inline bool fortran_is_narrow(const struct descriptor *buffer, int datatype)
{
    MPI_Datatype type = HANDLE_FROM_INT(datatype, MPI_DATATYPE_NULL);
    return buffer->element_bytes <= (type == MPI_DOUBLE_PRECISION || type == MPI_REAL8 ? 8 : 4);
}
