/* The calls that act on a file as a whole: opening and closing it, and its mode, size, atomicity and hints. */
#pragma once

#include "file/file.h"

/* Collective. */
int file_agree_on_mode(const struct file *file);
int file_resize(struct file *file, int64_t size, bool preallocates);
int file_sync(struct file *file);
int file_set_atomicity(struct file *file, int flag);

int file_check_no_split(const struct file *file);
int file_check_random_access(const struct file *file);
int file_check_direction(const struct file *file, bool writes);

int file_report_size(const struct file *file, MPI_Offset *size);
int file_report_position(const struct file *file, MPI_Offset *position);

static inline void file_report_mode(const struct file *file, int *mode)
{
    *mode = file->mode;
}

static inline void file_report_atomicity(const struct file *file, int *flag)
{
    *flag = file->is_atomic;
}

static inline void file_group(const struct file *file, struct group **group)
{
    *group = object_retain(&file->comm->group->object);
}

/* Gives a new file the defaults, and the hints that count only at opening. */
void file_start_hints(struct file *file, const char *name, const struct info *info);

/* Collective. Rank 0's values count. */
int file_set_hints(struct file *file, const struct info *info);

/* The object that has the error handler for `file`, which is null for MPI_FILE_NULL. */
struct object *file_owner(struct file *file);

int file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **opened);
/* It gives up the handle itself, since it frees a file that has lost a rank and still fails. */
int file_close(MPI_File *handle);
int file_delete(const char *name);
