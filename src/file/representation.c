/* The list of data representations, and transfers that convert. */
#include "file/representation.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/reason.h"
#include "datatype/pack.h"
#include "datatype/predefined.h"
#include "datatype/stage.h"
#include "object/error.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>

enum { STAGE_BYTES = 1 << 20 };

const struct representation representation_native = {.name = "native"};
static const struct representation internal = {.name = "internal"};
static const struct representation external32 = {.name = "external32", .converts = true};

static struct registered {
    struct representation representation;
    struct registered *next;
} * registered;

__attribute__((destructor)) static void forget_registered(void)
{
    for (struct registered *each; (each = registered); free(each))
        registered = each->next;
}

static const struct representation *named(const char *name)
{
    const struct representation *standard[] = {&representation_native, &internal, &external32};
    for (const struct registered *each = registered; each; each = each->next)
        if (strcmp(name, each->representation.name) == 0)
            return &each->representation;
    for (size_t i = 0; i < COUNT_OF(standard); i++)
        if (strcasecmp(name, standard[i]->name) == 0)
            return standard[i];
    return NULL;
}

int representation_find(const char *name, const struct representation **found)
{
    if ((*found = named(name)))
        return MPI_SUCCESS;
    fail(MPI_ERR_UNSUPPORTED_DATAREP,
         "datarep is \"%s\", but must be \"native\", \"internal\", \"external32\" or a registered name", name);
    return MPI_ERR_UNSUPPORTED_DATAREP;
}

int representation_register(const char *name, conversion_function *read, conversion_function *write,
                            MPI_Datarep_extent_function *extent, void *state, bool is_wide)
{
    size_t length = strlen(name);
    if (length == 0 || length >= MPI_MAX_DATAREP_STRING)
        return fail(MPI_ERR_ARG, "datarep has %zu characters, but must have 1 to %d", length,
                    MPI_MAX_DATAREP_STRING - 1);
    if (named(name))
        return fail(MPI_ERR_DUP_DATAREP, "there is a representation \"%s\" already", name);
    struct registered *added = allocate(1, sizeof *added);
    *added = (struct registered){{"", true, is_wide, read, write, extent, state}, registered};
    memcpy(added->representation.name, name, length);
    registered = added;
    return MPI_SUCCESS;
}

/* A transfer that converts. A program's function is given whole grains: elements if all are alike, else whole types. */
struct conversion {
    const struct representation *representation;
    bool writes;
    void *base;
    struct datatype *type;
    int64_t done, bytes; /* of memory */
    const struct datatype *grain;
    int64_t grain_file_size;
};

static int call_program(const struct conversion *conversion, void *stage, int64_t count, int64_t position)
{
    const struct representation *representation = conversion->representation;
    conversion_function *function = conversion->writes ? representation->write : representation->read;
    MPI_Datatype handle = (MPI_Datatype)conversion->type->object.handle;
    lock_release();
    int result = representation->is_wide
                     ? ((MPI_Datarep_conversion_function_c *)function)(conversion->base, handle, count, stage, position,
                                                                       representation->state)
                     : ((MPI_Datarep_conversion_function *)function)(conversion->base, handle, (int)count, stage,
                                                                     position, representation->state);
    lock_acquire();
    if (result == MPI_SUCCESS)
        return MPI_SUCCESS;
    return fail(MPI_ERR_CONVERSION, "the %s function of the representation \"%s\" returned %d",
                conversion->writes ? "write" : "read", representation->name, result);
}

/* Converts as much as the first `*length` bytes of the stage hold whole, and lowers `*length` to that. */
static int convert(struct conversion *conversion, void *stage, int64_t *length)
{
    if (conversion->grain) {
        int64_t grains = *length / conversion->grain_file_size, size = conversion->grain->size;
        int64_t elements = conversion->grain->shape.layout->elements, position = conversion->done / size * elements;
        *length = grains * conversion->grain_file_size;
        conversion->done += grains * size;
        return grains ? call_program(conversion, stage, grains * elements, position) : MPI_SUCCESS;
    }
    int64_t room = *length, *done = &conversion->done;
    int error = external_convert(conversion->writes, conversion->type, conversion->base, done, conversion->bytes,
                                 (uint8_t *)stage, &room);
    *length -= room;
    return error;
}

/* `packed` stands for the `most` bytes of the array's stream from where the conversion is. */
static int convert_packed(struct conversion *conversion, char *packed, int64_t most, void *stage, int64_t *length)
{
    struct datatype stream = *datatype_plain(conversion->type);
    stream.direct = true;
    stream.true_lb = 0;
    struct conversion part = *conversion;
    part.base = displace(packed, -part.done);
    part.type = &stream;
    part.bytes = part.done + most;
    int error = convert(&part, stage, length);
    conversion->done = part.done;
    return error;
}

/* The same for a program's function, which expects the type's layout. It converts all of the `bytes`. */
static int convert_laid_out(struct conversion *conversion, char *packed, int64_t bytes, void *stage, int64_t *length)
{
    int64_t start = conversion->done, size = conversion->type->size, first = start / size;
    struct stage image;
    int error = stage_open(&image, conversion->base, first, (start + bytes - 1) / size + 1 - first, conversion->type);
    struct conversion part = *conversion;
    part.base = image.host;
    part.type = image.type;
    if (!error && part.writes)
        datatype_unpack(part.type, part.base, start, packed, (size_t)bytes);
    if (!error && !(error = convert(&part, stage, length)) && !part.writes)
        datatype_pack(part.type, part.base, start, packed, (size_t)bytes);
    conversion->done = error ? start : part.done;
    stage_close(&image);
    return error;
}

/* convert(), for GPU memory too. There it may take less, and a read changes only the bytes that it has converted. */
static int convert_anywhere(struct conversion *conversion, void *stage, int64_t *length)
{
    int64_t start = conversion->done;
    int64_t most = conversion->grain ? *length / conversion->grain_file_size * conversion->grain->size
                                     : min64(conversion->bytes - start, STAGE_BYTES);
    if (!datatype_is_twin(conversion->type) || !most)
        return convert(conversion, stage, length);
    char *packed = malloc(memory_size(most));
    if (!packed)
        return fail(MPI_ERR_NO_MEM, "there is no memory to convert %" PRId64 " bytes of a GPU buffer; %s", most,
                    memory_advice());
    int error = conversion->writes ? device_pack(conversion->type, conversion->base, start, packed, (size_t)most) : 0;
    if (!error)
        error = (conversion->grain ? convert_laid_out : convert_packed)(conversion, packed, most, stage, length);
    if (!conversion->writes && conversion->done > start) {
        int failure =
            device_unpack(conversion->type, conversion->base, start, packed, (size_t)(conversion->done - start));
        conversion->done = failure ? start : conversion->done;
        error = failure ? failure : error;
    }
    free(packed);
    return error;
}

static int convert_in_stages(struct file *file, struct conversion *conversion, int64_t offset, int64_t file_bytes)
{
    int64_t capacity = min64(file_bytes, max64(STAGE_BYTES, conversion->grain_file_size)), end = offset + file_bytes;
    void *stage = malloc(memory_size(capacity));
    int error = stage ? MPI_SUCCESS : file_fail("convert the data of", file->path, ENOMEM);
    for (int64_t length = 1; !error && offset < end && length; offset += length) {
        length = min64(capacity, end - offset);
        if (conversion->writes)
            error = convert_anywhere(conversion, stage, &length);
        if (!error)
            error = independent_transfer(file, conversion->writes, offset, stage, datatype_byte, length, &length);
        if (!error && !conversion->writes)
            error = convert_anywhere(conversion, stage, &length);
    }
    free(stage);
    return error;
}

int representation_transfer(struct file *file, bool writes, int64_t stream_offset, void *base, struct datatype *type,
                            int64_t bytes, int64_t file_bytes, int64_t *moved)
{
    const struct representation *representation = file->view.representation;
    struct conversion conversion = {representation, writes, base, type, .bytes = bytes};
    bool is_copy =
        representation->extent ? !(writes ? representation->write : representation->read) : !representation->converts;
    if (is_copy && bytes != file_bytes)
        return fail(MPI_ERR_CONVERSION,
                    "the representation \"%s\" changes the size of the data, but has no %s function",
                    representation->name, writes ? "write" : "read");
    if (is_copy || !bytes)
        return independent_transfer(file, writes, stream_offset, base, type, bytes, moved);
    int error = MPI_SUCCESS;
    if (representation->extent) {
        struct datatype *unit = type->shape.unit ? datatype_named(type->shape.unit->handle) : type;
        conversion.grain = unit;
        error = representation_size(representation, unit, &conversion.grain_file_size);
    }
    if (!error)
        error = convert_in_stages(file, &conversion, stream_offset, file_bytes);
    *moved = conversion.done;
    return error;
}
