/* Type signatures: the sequence of basic types in some data, hashed to fit in a frame's header. */
#pragma once

#include "datatype/datatype.h"

/* Of no data, or of data that holds MPI_BYTE or MPI_PACKED. It agrees with every signature. */
enum { SIGNATURE_UNTYPED = 0, SIGNATURE_TEXT_BYTES = 96 };

/* Of the first `bytes` of an array of `type`. It has 24 bits, and is the same in every ABI. */
uint32_t signature_of_data(const struct datatype *type, int64_t bytes);

/* The signature of any amount of `type`, if it is made of one basic type; otherwise SIGNATURE_UNTYPED. */
uint32_t signature_of_any_count(const struct datatype *type);

static inline bool signatures_agree(uint32_t one, uint32_t other)
{
    return one == other || one == SIGNATURE_UNTYPED || other == SIGNATURE_UNTYPED;
}

/* For a signature that is not SIGNATURE_UNTYPED. Returns `text`. */
const char *signature_text(uint32_t signature, char text[static SIGNATURE_TEXT_BYTES]);
