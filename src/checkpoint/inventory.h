/* An inventory: what stopped ranks had of the world outside their memory. Each rank's part has one. The generation's is
 * their union, since ranks on several hosts may share a file. */
#pragma once

#include "base/serial.h"
#include "base/words.h"

enum file_role {
    FILE_DATA,
    FILE_CODE, /* mapped for execution */
    FILE_KEPT, /* Tutti's own, or code that was already replaced on disk */
};

struct inventory_file {
    const char *path;
    const char *external; /* CRIU's name for a kept file */
    int role;
    bool is_written;
    uint64_t inode;
    int64_t born; /* with the inode, it tells a shared file from local ones that have the same path */
    int64_t size, modified, changed;
    int64_t summed; /* so many bytes are in `sum`; for the rest of a large input, its times have to do */
    uint64_t sum;
    int descriptors, flags; /* in the rank; and in the union, `descriptors` counts ranks */
    int64_t position;
    bool is_opened_variously; /* so that no one descriptor can stand in for it */
};

struct working_directory {
    const char *path;
    int64_t noted_at; /* by the clock of the checkpoint's file system */
    char **names;     /* empty in all but one rank of a host */
};

/* An inventory is only ever added to, and owns all that it points to through `owned`. */
struct inventory {
    const char *cpu;
    struct inventory_file *files;
    struct working_directory *directories;
    int file_count, directory_count;
    struct words owned;
};

/* Takes over `memory`, and returns it. */
void *inventory_own(struct inventory *self, void *memory);
void inventory_free(struct inventory *self);
#define INVENTORY(name) __attribute__((cleanup(inventory_free))) struct inventory name = {.cpu = ""}

struct inventory_file *inventory_add_file(struct inventory *self, struct inventory_file file);
void inventory_add_directory(struct inventory *self, struct working_directory directory);

/* Files are in this order once an inventory is written. */
int inventory_compare(const void *file, const void *other);

/* `rank` is -1 for the union. They return NULL or a message. */
char *inventory_write(struct inventory *self, const char *generation, int rank);
char *inventory_read(struct inventory *self, const char *generation, int rank);
char *inventory_read_at(struct inventory *self, const char *place);
char *inventory_unite(struct inventory *self, const char *generation);

/* Relative to the checkpoint's folder. The caller frees it. */
char *inventory_kept_path(const struct inventory_file *file);
