/* Views, and positions in them, which count etypes. */
#pragma once

#include "file/file.h"

/* The view of a file that has just been opened. */
struct view view_of_bytes(void);
void view_release(const struct view *view);

int view_set(struct file *file, int64_t displacement, struct datatype *etype, struct datatype *filetype,
             const char *representation, const struct info *info);
int view_get(const struct file *file, MPI_Offset *displacement, struct datatype **etype, struct datatype **filetype,
             char *representation);
int view_type_extent(const struct file *file, struct datatype *type, int64_t *extent);

/* Whether `bytes` of the stream, from this position on, have places in a file. */
int view_check_range(const struct view *view, int64_t position, int64_t bytes);
int view_byte_offset(const struct file *file, int64_t position, MPI_Offset *place);

/* Moves `*position` as a seek does. */
int view_seek(const struct file *file, int64_t offset, int whence, int64_t *position);

/* Collective. */
int view_seek_shared(struct file *file, int64_t offset, int whence);
