/* Packs into and out of a program's own buffer, and never past its end. */
#include "datatype/pack.h"

#include "datatype/stage.h"
#include "object/error.h"

#include <inttypes.h>

static int total_size(int64_t count, int64_t each, int64_t *size)
{
    if (!__builtin_mul_overflow(count, each, size))
        return MPI_SUCCESS;
    return fail(MPI_ERR_COUNT, "%" PRId64 " elements of %" PRId64 " bytes are more than 2^63 - 1 bytes", count, each);
}

int pack_size(int64_t count, const struct datatype *type, int64_t *size)
{
    return total_size(count, type->size, size);
}

/* Gives the packed size, if that much fits in the buffer that is called `name`. */
static int measure(int64_t count, int64_t each, const char *name, const void *packed, int64_t room, int64_t position,
                   int64_t *bytes)
{
    int error = total_size(count, each, bytes);
    if (error)
        return error;
    if (position < 0)
        return fail(MPI_ERR_ARG, "position is %" PRId64 ", but must be at least 0", position);
    if (*bytes && !packed)
        return fail(MPI_ERR_BUFFER, "%s is a null pointer", name);
    if (*bytes > room - position)
        return fail(MPI_ERR_TRUNCATE,
                    "the data takes %" PRId64 " bytes from position %" PRId64 ", but %s has %" PRId64 " in all", *bytes,
                    position, name, room);
    return MPI_SUCCESS;
}

int pack_into(const void *base, int64_t count, const struct datatype *type, void *packed, int64_t room,
              int64_t *position)
{
    int64_t bytes;
    int error = measure(count, type->size, "outbuf", packed, room, *position, &bytes);
    if (error)
        return error;
    datatype_pack(type, base, 0, displace(packed, *position), bytes);
    *position += bytes;
    return MPI_SUCCESS;
}

int unpack_from(const void *packed, int64_t room, int64_t *position, void *base, int64_t count,
                const struct datatype *type)
{
    int64_t bytes;
    int error = measure(count, type->size, "inbuf", packed, room, *position, &bytes);
    if (error)
        return error;
    datatype_unpack(type, base, 0, displace(packed, *position), bytes);
    *position += bytes;
    return MPI_SUCCESS;
}

/* MPI_BYTE, or its twin if the packed bytes are in GPU memory. */
static int locate_packed(const void *packed, int64_t bytes, struct datatype **type)
{
    *type = datatype_byte;
    return gpu_is_possible() ? datatype_locate(type, packed, bytes) : MPI_SUCCESS;
}

int pack_anywhere(const void *base, int64_t count, const struct datatype *type, void *packed, int64_t room,
                  int64_t *position)
{
    int64_t bytes;
    struct datatype *packed_type;
    char *at = displace(packed, *position);
    int error = measure(count, type->size, "outbuf", packed, room, *position, &bytes);
    if (!error && !(error = locate_packed(at, bytes, &packed_type)) &&
        !(error = device_copy(at, packed_type, base, type, bytes)))
        *position += bytes;
    return error;
}

int unpack_anywhere(const void *packed, int64_t room, int64_t *position, void *base, int64_t count,
                    const struct datatype *type)
{
    int64_t bytes;
    struct datatype *packed_type;
    const char *at = displace(packed, *position);
    int error = measure(count, type->size, "inbuf", packed, room, *position, &bytes);
    if (!error && !(error = locate_packed(at, bytes, &packed_type)) &&
        !(error = device_copy(base, type, at, packed_type, bytes)))
        *position += bytes;
    return error;
}

static int check_representation(const char *name)
{
    if (strcmp(name, "external32") == 0)
        return MPI_SUCCESS;
    return fail(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%s\", but must be \"external32\"", name);
}

int pack_external_size(const char *representation, int64_t count, const struct datatype *type, int64_t *size)
{
    int error = check_representation(representation);
    return error ? error : total_size(count, type->shape.external_size, size);
}

static int convert_staged(bool packing, const void *base, int64_t count, struct datatype *type, const void *packed,
                          int64_t bytes)
{
    struct datatype *packed_type;
    struct stage data = {0}, external = {0};
    int error = locate_packed(packed, bytes, &packed_type);
    if (!error && !(error = stage_open(&data, base, 0, count, type)) &&
        !(error = stage_open(&external, packed, 0, bytes, packed_type)) &&
        !(error = packing ? stage_in(&data, 0, count) : stage_in(&external, 0, bytes)) &&
        !(error = external_convert(packing, data.type, data.host, &(int64_t){0}, count * type->size, external.host,
                                   &(int64_t){bytes})))
        error = packing ? stage_out(&external, 0, bytes) : stage_out(&data, 0, count);
    stage_close(&data);
    stage_close(&external);
    return error;
}

int pack_external(bool packing, const char *representation, const void *base, int64_t count, struct datatype *type,
                  const void *packed, int64_t room, int64_t *position)
{
    int64_t bytes = 0;
    int error = check_representation(representation);
    if (!error)
        error =
            measure(count, type->shape.external_size, packing ? "outbuf" : "inbuf", packed, room, *position, &bytes);
    if (!error)
        error = convert_staged(packing, base, count, type, displace(packed, *position), bytes);
    if (!error)
        *position += bytes;
    return error;
}
