/* Parts and their records. Sealing a folder gives it an index of its files' sizes and checksums. */
#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/checksum.h"
#include "checkpoint/disk.h"
#include "checkpoint/inventory.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define INDEX_NAME "tutti-index"

enum { A_PART = -1 }; /* for a size, in the index of a generation */

struct part_entry {
    const char *name;
    int64_t size;
    uint64_t sum;
};

struct part_index {
    const char *label;
    struct part_entry *entries;
    int count;
};

static void pass_entry(struct serial *serial, void *object)
{
    struct part_entry *entry = object;
    pass_text(serial, &entry->name);
    pass_int64(serial, &entry->size);
    pass_uint64(serial, &entry->sum);
}

static void pass_index(struct serial *serial, void *object)
{
    struct part_index *index = object;
    pass_text(serial, &index->label);
    index->entries = pass_array(serial, index->entries, &index->count, 0, sizeof *index->entries, pass_entry);
}

/* The path from the generation's name on. That name is random, so no part fits another checkpoint. */
static const char *label_of(const char *part)
{
    const char *label = part;
    for (const char *next = part; (next = strstr(next, "/tutti-")); next++)
        label = next + 1;
    return label;
}

char *checkpoint_part(const char *generation, const char *kind, int number)
{
    return format_text("%s/%s-%d", generation, kind, number);
}

char *checkpoint_make_part(const char *part)
{
    FREED char *generation = disk_parent(part), *folder = disk_parent(generation);
    if (access(generation, F_OK) != 0 && errno == ENOENT)
        return format_text("this host does not see the same %s as mpiexec. Choose a folder on a file system that all "
                           "hosts share",
                           folder);
    return disk_make_folder(part);
}

char *checkpoint_put(const char *generation_or_part, const char *name, struct blob bytes)
{
    FREED char *path = format_text("%s/%s", generation_or_part, name);
    return disk_write(path, bytes);
}

char *checkpoint_get(const char *generation_or_part, const char *name, struct blob *bytes)
{
    FREED char *path = format_text("%s/%s", generation_or_part, name);
    return disk_read(path, bytes);
}

/* A checkpoint must not outlast the output that it counts on. */
static char *sync_output(const char *part)
{
    INVENTORY(own);
    char *problem = inventory_read_at(&own, part);
    for (int i = 0; !problem && i < own.file_count; i++)
        if (own.files[i].is_written && access(own.files[i].path, R_OK) == 0) /* the program may have removed it */
            problem = disk_sync(own.files[i].path);
    return problem;
}

static char *add_entry(struct part_index *index, const char *part, const char *name)
{
    FREED char *path = format_text("%s/%s", part, name);
    struct stat status;
    if (lstat(path, &status) != 0)
        return disk_failure("read", path);
    if (S_ISDIR(status.st_mode) && *name != '.')
        index->entries[index->count++] = (struct part_entry){.name = name, .size = A_PART};
    if (!S_ISREG(status.st_mode) || strcmp(name, INDEX_NAME) == 0)
        return NULL;
    if ((status.st_mode & 07777) != 0600 && chmod(path, 0600) != 0)
        return disk_failure("change the mode of", path);
    struct part_entry *entry = &index->entries[index->count++];
    *entry = (struct part_entry){.name = name, .size = status.st_size};
    CLOSED int file = open(path, O_RDONLY | O_CLOEXEC);
    return file >= 0 && checksum_of_file(file, 0, entry->size, true, &entry->sum) ? NULL : disk_failure("read", path);
}

static char *write_index(const struct part_index *index, const char *part)
{
    struct blob bytes = serialize(pass_index, index);
    uint64_t sum = htole64(checksum_of(bytes.bytes, bytes.length));
    FREED char *summed = reallocate(bytes.bytes, bytes.length + sizeof sum, 1);
    memcpy(summed + bytes.length, &sum, sizeof sum);
    FREED char *path = format_text("%s/" INDEX_NAME, part);
    char *problem = disk_write(path, (struct blob){summed, bytes.length + sizeof sum});
    return problem ? problem : disk_sync(path);
}

char *checkpoint_seal(const char *part)
{
    struct dirent **names;
    int count = scandir(part, &names, NULL, NULL);
    if (count < 0)
        return disk_failure("read", part);
    struct part_index index = {label_of(part), allocate_zeroed((size_t)count + 1, sizeof *index.entries), 0};
    char *problem = NULL;
    for (int i = 0; !problem && i < count; i++)
        problem = add_entry(&index, part, names[i]->d_name);
    /* All files are on their way by now, so that a few commits of the journal serve them all. */
    for (int i = 0; !problem && i < index.count; i++) {
        FREED char *path = format_text("%s/%s", part, index.entries[i].name);
        problem = index.entries[i].size == A_PART ? NULL : disk_sync(path);
    }
    if (!problem && text_after(basename(part), "rank-"))
        problem = sync_output(part);
    if (!problem && !(problem = write_index(&index, part)) && !(problem = disk_sync(part)))
        problem = disk_sync_parent(part);
    while (count--)
        free(names[count]);
    free(names);
    free(index.entries);
    return problem;
}

static char *read_index(const char *path, struct blob *bytes, struct part_index *index)
{
    uint64_t sum;
    char *problem = disk_read(path, bytes);
    if (problem || bytes->length < sizeof sum)
        return problem ? problem : disk_damage(path, "is truncated");
    size_t length = bytes->length - sizeof sum;
    memcpy(&sum, bytes->bytes + length, sizeof sum);
    if (le64toh(sum) != checksum_of(bytes->bytes, length) || !deserialize(pass_index, index, bytes->bytes, length))
        return disk_damage(path, "has a wrong checksum");
    return NULL;
}

char *checkpoint_verify(const char *part)
{
    FREED char *parent = disk_parent(part), *index_path = format_text("%s/" INDEX_NAME, part);
    if (access(parent, F_OK) != 0 && errno == ENOENT)
        return format_text("this host does not see %s. Put the checkpoint on a file system that all hosts share, or "
                           "copy it to the same path on each",
                           parent);
    struct part_index index = {.label = ""};
    struct blob bytes = {0};
    char *problem = disk_check_folder(part);
    if (!problem && !(problem = read_index(index_path, &bytes, &index)) && strcmp(index.label, label_of(part)) != 0)
        problem = disk_damage(part, "is from another checkpoint, or has been renamed");
    for (int i = 0; !problem && i < index.count; i++) {
        const struct part_entry *entry = &index.entries[i];
        FREED char *path = format_text("%s/%s", part, entry->name);
        problem = entry->size == A_PART ? disk_check_folder(path) : disk_check_sum(path, entry->size, entry->sum);
    }
    free(index.entries);
    free(bytes.bytes);
    return problem;
}
