/* gfortran's tables for c_ptr and c_funptr. The modules of MPICH 5 and Open MPI 5 have them, so a program that holds
 * such a pointer in a class(*) imports them from its MPI. */
#include "abi/abi.h"
#include "base/compiler.h"

#include <stddef.h>

#if !ABI_IS_STANDARD
struct type_table {
    int hash;
    size_t size;
    const void *parent, *initial_value;
    void (*copy)(void *const *from, void **to);
    const void *finalize, *deallocate;
};

static const void *const null_pointer;

static void copy_pointer(void *const *from, void **to)
{
    *to = *from;
}

#ifdef ABI_IS_MPICH
#define TABLE(type) __mpi_c_interface_types_MOD___vtab___iso_c_binding_##type
#else
#define TABLE(type) __mpi_f08_types_MOD___vtab___iso_c_binding_##type
#endif
EXPORTED struct type_table TABLE(C_ptr) = {
    .size = sizeof(void *), .initial_value = &null_pointer, .copy = copy_pointer};
EXPORTED struct type_table TABLE(C_funptr) = {
    .size = sizeof(void *), .initial_value = &null_pointer, .copy = copy_pointer};
#endif
