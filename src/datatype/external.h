/* The external32 representation: big-endian, IEEE, no padding, and the same sizes on every machine. */
#pragma once

#include "datatype/datatype.h"

/* Converts the part of an array's packed stream from `*offset`, where an element must begin, to `end`: to external32 if
 * `packing`, or else from it. It stops early before an element that the `*room` external bytes do not hold whole, and
 * advances `*offset` and lowers `*room` by what it did. A value that is too large for the other side gives
 * MPI_ERR_CONVERSION. One of `type` takes `type->shape.external_size` external bytes. */
int external_convert(bool packing, const struct datatype *type, void *base, int64_t *offset, int64_t end,
                     uint8_t *external, int64_t *room);
