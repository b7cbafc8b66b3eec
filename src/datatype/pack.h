/* MPI_Pack and its relatives. The packed form is the layout's stream, with no header. */
#pragma once

#include "datatype/datatype.h"

int pack_size(int64_t count, const struct datatype *type, int64_t *size);
int pack_into(const void *base, int64_t count, const struct datatype *type, void *packed, int64_t room,
              int64_t *position);
int unpack_from(const void *packed, int64_t room, int64_t *position, void *base, int64_t count,
                const struct datatype *type);

/* The same where either side may be in GPU memory. */
int pack_anywhere(const void *base, int64_t count, const struct datatype *type, void *packed, int64_t room,
                  int64_t *position);
int unpack_anywhere(const void *packed, int64_t room, int64_t *position, void *base, int64_t count,
                    const struct datatype *type);

/* The same for MPI_Pack_external, or for MPI_Unpack_external unless `packing`. */
int pack_external_size(const char *representation, int64_t count, const struct datatype *type, int64_t *size);
int pack_external(bool packing, const char *representation, const void *base, int64_t count, struct datatype *type,
                  const void *packed, int64_t room, int64_t *position);

/* external32 is big-endian, IEEE, without padding, and has the same sizes on every machine. This converts the part of
 * an array's packed stream from `*offset`, where an element must begin, to `end`: to external32 if `packing`, or else
 * from it. It stops early before an element that the `*room` external bytes do not hold whole, and advances `*offset`
 * and lowers `*room` by what it did. A value that is too large for the other side gives MPI_ERR_CONVERSION. One of
 * `type` takes `type->shape.external_size` external bytes. */
int external_convert(bool packing, const struct datatype *type, void *base, int64_t *offset, int64_t end,
                     uint8_t *external, int64_t *room);
