/* Reads and reports the hints that tune collective I/O. */
#include "file/control.h"

#include "base/memory.h"
#include "base/text.h"
#include "comm/memory_kinds.h"
#include "file/worker.h"

#include <stdio.h>

/* Of cb_buffer_size. Bench row: "write blocks of a 128^3 array". */
enum { DEFAULT_BUFFER_SIZE = 1 << 20, LARGEST_BUFFER_SIZE = 1 << 30 };

void file_start_hints(struct file *file, const char *name, const struct info *info)
{
    const char *coherent = info_value(info, "coherent_cache");
    file->is_called_coherent = coherent && info_text_is(coherent, "true");
    file->buffer_size = DEFAULT_BUFFER_SIZE;
    file->aggregators = file->comm->size;
    info_create(&file->hints);
    memory_kinds_keep_assertion(file->hints, info);
    info_set(file->hints, "filename", name);
    if (file->is_called_coherent)
        info_set(file->hints, "coherent_cache", "true");
}

/* A hint that makes no sense is ignored. */
static int64_t read_hint(const struct info *info, const char *key, int64_t most, int64_t otherwise)
{
    const char *text = info_value(info, key);
    int64_t value;
    if (!text)
        return otherwise;
    char *copy = duplicate_text(text);
    bool is_valid = text_to_integer(text_trim(copy), 1, INT64_MAX, &value);
    free(copy);
    return is_valid ? min64(value, most) : otherwise;
}

static void show_hint(struct file *file, const char *key, int64_t value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, value);
    info_set(file->hints, key, text);
}

int file_set_hints(struct file *file, const struct info *info)
{
    worker_await_all(file);
    int64_t values[] = {read_hint(info, "cb_buffer_size", LARGEST_BUFFER_SIZE, file->buffer_size),
                        read_hint(info, "cb_nodes", file->comm->size, file->aggregators),
                        read_hint(info, "striping_unit", LARGEST_BUFFER_SIZE, file->block_size)};
    int error = collective_bcast_bytes(values, sizeof values, 0, file->comm);
    if (error)
        return error;
    file->buffer_size = values[0];
    file->aggregators = (int)values[1];
    file->block_size = values[2];
    show_hint(file, "cb_buffer_size", file->buffer_size);
    show_hint(file, "cb_nodes", file->aggregators);
    show_hint(file, "striping_unit", file->block_size);
    return MPI_SUCCESS;
}
