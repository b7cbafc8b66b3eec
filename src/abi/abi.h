/* The ABI that this copy of the library is compiled for: its mpi.h, and the accessors that hide its differences.
 *
 * Each ABI's header defines:
 *   ABI_NAME, and ABI_IS_STANDARD as 0 or 1
 *   abi_slot(handle)         where in the object table a handle's object would be; any number for a bad handle
 *   ABI_SLOTS_ARE_SHARED     whether two handles can give the same slot
 *   abi_hash(handle)         8 bits that tend to tell the handles of one kind apart; 0 for 0, and not for 1
 *   abi_handle(slot)         the handle of an object that is made at run time
 *   abi_handle_to_int(handle, null), abi_handle_from_int(integer, null)
 *                            a handle's integer, which is also its Fortran handle; the null handle tells the kind, for
 *                            an ABI that numbers each kind by itself
 *   status_set_bytes(status, bytes, cancelled), status_bytes(status), status_cancelled(status)
 */
#pragma once

#include "base/compiler.h"

#define TUTTI_PLAIN_ABI
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

/* Slots below this are for predefined objects. */
enum { FIRST_FREE_SLOT = 4096 };

#include ABI_HEADER
