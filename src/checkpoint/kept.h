/* Copies of the programs and libraries that a checkpoint must outlive. They lie beside the generations, in folders that
 * are named by their content, so a job that runs from them keeps them through its further checkpoints. */
#pragma once

#include "base/words.h"

#define KEPT_NAME "tutti-kept"

/* Relative to the checkpoint's folder. The caller frees it. */
char *kept_path(uint64_t key, const char *name);

/* Copies `file`, whose checksum is `sum`, to a kept_path, unless it is there and sound. Returns NULL or a message. */
char *kept_add(const char *folder, const char *relative, int file, uint64_t sum);

/* Checks a kept file and the folders that lead to it. */
char *kept_check(const char *folder, const char *relative, uint64_t sum);

/* Removes the folders that hold none of these kept_paths. */
void kept_prune(const char *folder, const struct words *needed);
