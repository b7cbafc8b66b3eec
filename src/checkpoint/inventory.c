/* Inventories on disk, and their union. */
#include "checkpoint/inventory.h"

#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/disk.h"
#include "checkpoint/kept.h"

#include <dirent.h>
#include <limits.h>

#define INVENTORY_NAME "tutti-files"

void *inventory_own(struct inventory *self, void *memory)
{
    words_add(&self->owned, memory);
    return memory;
}

void inventory_free(struct inventory *self)
{
    for (int i = 0; i < self->owned.count; i++)
        free(self->owned.items[i]);
    free(self->owned.items);
    free(self->files);
    free(self->directories);
}

struct inventory_file *inventory_add_file(struct inventory *self, struct inventory_file file)
{
    if ((self->file_count & (self->file_count - 1)) == 0)
        self->files = reallocate(self->files, 2 * (size_t)self->file_count + 1, sizeof file);
    self->files[self->file_count] = file;
    return &self->files[self->file_count++];
}

void inventory_add_directory(struct inventory *self, struct working_directory directory)
{
    self->directories = reallocate(self->directories, (size_t)self->directory_count + 1, sizeof directory);
    self->directories[self->directory_count++] = directory;
}

int inventory_compare(const void *file, const void *other)
{
    const struct inventory_file *a = file, *b = other;
    int order = strcmp(a->path, b->path);
    if (order || a->inode != b->inode)
        return order ? order : a->inode < b->inode ? -1 : 1;
    return (a->born > b->born) - (a->born < b->born);
}

char *inventory_kept_path(const struct inventory_file *file)
{
    return kept_path(file->sum, basename(file->path));
}

static void pass_file(struct serial *serial, void *object)
{
    struct inventory_file *file = object;
    pass_text(serial, &file->path);
    pass_optional_text(serial, &file->external);
    pass_int(serial, &file->role, FILE_DATA, FILE_KEPT);
    pass_flag(serial, &file->is_written);
    pass_uint64(serial, &file->inode);
    pass_int64(serial, &file->born);
    pass_int64(serial, &file->size);
    pass_int64(serial, &file->modified);
    pass_int64(serial, &file->changed);
    pass_int64(serial, &file->summed);
    pass_uint64(serial, &file->sum);
    pass_int(serial, &file->descriptors, 0, INT_MAX);
    pass_int(serial, &file->flags, 0, INT_MAX);
    pass_int64(serial, &file->position);
    pass_flag(serial, &file->is_opened_variously);
}

static void pass_directory(struct serial *serial, void *object)
{
    struct working_directory *directory = object;
    pass_text(serial, &directory->path);
    pass_int64(serial, &directory->noted_at);
    pass_list(serial, &directory->names, 0);
}

static void pass_inventory(struct serial *serial, void *object)
{
    struct inventory *self = object;
    pass_text(serial, &self->cpu);
    self->files = pass_array(serial, self->files, &self->file_count, 0, sizeof *self->files, pass_file);
    self->directories =
        pass_array(serial, self->directories, &self->directory_count, 0, sizeof *self->directories, pass_directory);
}

static char *place_of(const char *generation, int rank)
{
    return rank < 0 ? duplicate_text(generation) : checkpoint_part(generation, "rank", rank);
}

static void sort_files(struct inventory *self)
{
    if (self->file_count)
        qsort(self->files, (size_t)self->file_count, sizeof *self->files, inventory_compare);
}

char *inventory_write(struct inventory *self, const char *generation, int rank)
{
    FREED char *place = place_of(generation, rank);
    sort_files(self);
    struct blob bytes = serialize(pass_inventory, self);
    inventory_own(self, bytes.bytes);
    return checkpoint_put(place, INVENTORY_NAME, bytes);
}

char *inventory_read(struct inventory *self, const char *generation, int rank)
{
    FREED char *place = place_of(generation, rank);
    return inventory_read_at(self, place);
}

char *inventory_read_at(struct inventory *self, const char *place)
{
    struct blob bytes;
    char *problem = checkpoint_get(place, INVENTORY_NAME, &bytes);
    inventory_own(self, bytes.bytes);
    if (!problem && !deserialize(pass_inventory, self, bytes.bytes, bytes.length))
        problem = disk_damage(place, "has a malformed " INVENTORY_NAME);
    for (int i = 0; i < self->directory_count; i++)
        inventory_own(self, self->directories[i].names);
    return problem;
}

/* Keeps one record of each file: the longest that a writer has seen, which is the last. */
static void merge_files(struct inventory *self)
{
    sort_files(self);
    int count = 0;
    for (int i = 0; i < self->file_count; i++) {
        struct inventory_file file = self->files[i];
        if (!count || inventory_compare(&self->files[count - 1], &file) != 0) {
            self->files[count++] = file;
            continue;
        }
        struct inventory_file *merged = &self->files[count - 1];
        int ranks = merged->descriptors + file.descriptors;
        if (file.is_written && (!merged->is_written || file.size > merged->size))
            *merged = file;
        merged->descriptors = ranks;
    }
    self->file_count = count;
}

static void take_directory(struct inventory *self, const struct working_directory *directory)
{
    if (!*directory->names)
        return;
    for (int i = 0; i < self->directory_count; i++)
        if (strcmp(self->directories[i].path, directory->path) == 0)
            return;
    struct words names = {0};
    for (char **name = directory->names; *name; name++)
        words_add(&names, inventory_own(self, duplicate_text(*name)));
    inventory_add_directory(self, (struct working_directory){inventory_own(self, duplicate_text(directory->path)),
                                                             directory->noted_at, inventory_own(self, names.items)});
}

static char *take_rank(struct inventory *self, const char *generation, int rank)
{
    INVENTORY(own);
    char *problem = inventory_read(&own, generation, rank);
    for (int i = 0; !problem && i < own.file_count; i++) {
        struct inventory_file file = own.files[i];
        if (file.role == FILE_CODE)
            continue;
        file.path = inventory_own(self, duplicate_text(file.path));
        file.external = NULL;
        file.descriptors = 1;
        if (file.role == FILE_KEPT) /* each content has to stay */
            file.inode = file.sum, file.born = 0;
        inventory_add_file(self, file);
    }
    for (int i = 0; !problem && i < own.directory_count; i++)
        take_directory(self, &own.directories[i]);
    return problem;
}

char *inventory_unite(struct inventory *self, const char *generation)
{
    DIR *listing = opendir(generation);
    if (!listing)
        return disk_failure("read", generation);
    char *problem = NULL;
    for (const struct dirent *entry; !problem && (entry = readdir(listing));) {
        const char *digits = text_after(entry->d_name, "rank-");
        int64_t rank;
        if (digits && text_to_integer(digits, 0, INT_MAX, &rank))
            problem = take_rank(self, generation, (int)rank);
    }
    closedir(listing);
    merge_files(self);
    return problem;
}
