/* MPI_Pack and its relatives. The packed form is the layout's stream, with no header. */
#pragma once

#include "datatype/datatype.h"

int pack_size(int64_t count, const struct datatype *type, int64_t *size);
int pack_into(const void *base, int64_t count, const struct datatype *type, void *packed, int64_t room,
              int64_t *position);
int unpack_from(const void *packed, int64_t room, int64_t *position, void *base, int64_t count,
                const struct datatype *type);

/* The same for MPI_Pack_external, or for MPI_Unpack_external unless `packing`. */
int pack_external_size(const char *representation, int64_t count, const struct datatype *type, int64_t *size);
int pack_external(bool packing, const char *representation, const void *base, int64_t count,
                  const struct datatype *type, const void *packed, int64_t room, int64_t *position);
