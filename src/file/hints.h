/* The info hints of a file. */
#pragma once

#include "file/file.h"

/* Gives a new file the defaults, and the hints that count only at opening. */
void file_start_hints(struct file *file, const char *name, const struct info *info);

/* Collective. Rank 0's values count. */
int file_set_hints(struct file *file, const struct info *info);
