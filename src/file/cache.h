/* File systems, such as NFS, whose client caches are not coherent.
 *
 * Such a client reads what it has seen before, and writes a whole page back for one changed byte, over what other hosts
 * have written there. It also remembers sizes, and which names exist. These functions run without the lock. */
#pragma once

#include "file/file.h"

#include <sys/stat.h>

/* Opens the file that `file->path` names on the server now, and chooses `file->caching`. Gives 0 or an errno. */
int cache_open(struct file *file, int flags, mode_t permissions, struct stat *facts);

/* After a restart: chooses again if the file is now on another kind of file system, and says whether it is. */
bool cache_follow_move(struct file *file);

/* Makes the next reads show all that has reached the server. */
void cache_refresh(const struct file *file);

/* As cache_refresh, for a file that must from now on follow the changes of other hosts. */
void cache_distrust(struct file *file);

/* Sends what has been written to the server. Gives 0 or an errno. */
int cache_flush(const struct file *file);

/* The size on the server, or -1 with errno set. */
int64_t cache_true_size(const struct file *file);

/* Makes the next look-up of the path show the files and folders that other hosts have made, moved or deleted. */
void cache_refresh_path(const char *path);
