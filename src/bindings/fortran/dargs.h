/* In the standard ABI, a darray's block size of 19 means the default. Tutti's mpif.h and modules have another value for
 * that, so from their callers, and from no others, 19 means 19. */
#pragma once

#include "bindings/fortran/kinds.h"

#if ABI_IS_STANDARD
/* The modules call entry points of their own, which set this. mpif.h leaves a mark in the caller's file instead. */
extern HIDDEN _Thread_local bool fortran_is_from_own_module;

#define FORTRAN_FROM_OWN_MODULE(call) (fortran_is_from_own_module = true, call, fortran_is_from_own_module = false)
#define FORTRAN_HAS_OWN_DARGS \
    (fortran_is_from_own_module || fortran_caller_at(__builtin_return_address(0))->compiled.has_own_mpif_h)

const int *fortran_dargs(struct fortran_call *call, const int *dargs, int count);
void fortran_contents_return(int datatype, int *integers);

#define FORTRAN_DARGS(call, dargs, count) (FORTRAN_HAS_OWN_DARGS ? fortran_dargs(call, dargs, count) : (dargs))
#define FORTRAN_CONTENTS_RETURN(datatype, integers) \
    (FORTRAN_HAS_OWN_DARGS ? fortran_contents_return(datatype, integers) : (void)0)
#else
#define FORTRAN_DARGS(call, dargs, count) (dargs)
#define FORTRAN_CONTENTS_RETURN(datatype, integers) ((void)0)
#endif
