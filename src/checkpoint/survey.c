/* Takes the inventories of a host's stopped ranks, from /proc. */
#include "base/abis.h"
#include "base/children.h"
#include "base/clock.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/checksum.h"
#include "checkpoint/cpu.h"
#include "checkpoint/disk.h"
#include "checkpoint/inventory.h"
#include "checkpoint/kept.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define DELETED " (deleted)"

/* Each host would read all of a shared data set at every checkpoint. */
enum { INPUT_BYTES_SUMMED = 256 << 20, DIRECTORY_NAMES_MAX = 100000 };

struct file_mapping {
    char path[PATH_MAX], link[80];
    uint64_t start, end, offset, inode;
    char access[5];
    bool is_replaced;
};

struct survey {
    const char *folder;
    const pid_t *pids;
    int count;
    int64_t time;
    struct inventory *host; /* what is measured already */
    struct inventory *rank;
    struct words *externals;
    const struct file_mapping *lost; /* whose file is being pieced together in `copy` */
    int copy;
    char *problem;
};

typedef void process_visitor(struct survey *survey, pid_t pid);
typedef void mapping_visitor(struct survey *survey, pid_t pid, const struct file_mapping *mapping);

static void visit_processes(struct survey *survey, pid_t pid, process_visitor *visit)
{
    visit(survey, pid);
    size_t count;
    FREED pid_t *children = children_of(pid, &count, NULL, NULL);
    for (size_t i = 0; i < count; i++)
        visit_processes(survey, children[i], visit);
}

/* False for what is no file of the program's. */
static bool read_path(const char *link, char path[static PATH_MAX])
{
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[max64(length, 0)] = '\0';
    return *path == '/' && !text_after(path, "/proc/") && !text_after(path, "/sys/") && !text_after(path, "/memfd:");
}

/* Takes the kernel's mark off the path of a file that has lost its name. NFS renames such a file instead. */
static bool is_deleted(char *path)
{
    size_t length = strlen(path), mark = strlen(DELETED);
    if (length <= mark || strcmp(path + length - mark, DELETED) != 0 || access(path, F_OK) == 0)
        return text_after(basename(path), ".nfs");
    path[length - mark] = '\0';
    return true;
}

static void visit_mappings(struct survey *survey, pid_t pid, mapping_visitor *visit)
{
    FREED char *path = format_text("/proc/%d/maps", pid), *line = NULL;
    FILE *maps = fopen(path, "re");
    if (!maps) {
        survey->problem = survey->problem ? survey->problem : disk_failure("read", path);
        return;
    }
    struct file_mapping mapping;
    for (size_t room = 0; !survey->problem && getline(&line, &room, maps) > 0;) {
        // NOLINTNEXTLINE(cert-err34-c): the kernel has written it
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64, &mapping.start, &mapping.end,
                   mapping.access, &mapping.offset, &mapping.inode) != 5 ||
            !mapping.inode)
            continue;
        snprintf(mapping.link, sizeof mapping.link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping.start,
                 mapping.end);
        if (read_path(mapping.link, mapping.path)) { /* in `line`, some bytes of a path are ambiguous */
            mapping.is_replaced = is_deleted(mapping.path);
            visit(survey, pid, &mapping);
        }
    }
    fclose(maps);
}

/* A library that is gone from its path can only be restored from a copy, whoever's it is. */
static bool is_to_be_kept(const struct file_mapping *mapping)
{
    const char *path = mapping->path;
    if (mapping->access[3] != 'p' || text_after(path, "/dev/"))
        return false;
    return (mapping->is_replaced && mapping->access[2] == 'x') || is_standard_soname(basename(path)) ||
           strstr(path, "/lib/tutti/") || strstr(path, "/" KEPT_NAME "/");
}

/* A number in an fdinfo file. */
static int64_t descriptor_info(const char *path, const char *label, int base)
{
    char text[256] = "";
    CLOSED int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *found = file >= 0 && read(file, text, sizeof text - 1) > 0 ? strstr(text, label) : NULL;
    return found ? strtoll(found + strlen(label), NULL, base) : 0;
}

static char *path_in(pid_t pid, const char *path)
{
    return format_text("/proc/%d/root%s", pid, path);
}

/* CRIU knows a file by its mount and inode. Without privilege, the mount is that of its nearest folder. */
static char *external_name(pid_t pid, const struct file_mapping *mapping)
{
    CLOSED int file = open(mapping->link, O_PATH | O_CLOEXEC);
    FREED char *path = path_in(pid, mapping->path);
    for (char *end = path + strlen(path); file < 0 && end; end = strrchr(path, '/')) {
        *end = '\0';
        file = open(path, O_PATH | O_CLOEXEC);
    }
    FREED char *info = format_text("/proc/self/fdinfo/%d", file);
    return format_text("file[%x:%" PRIx64 "]", (unsigned)descriptor_info(info, "mnt_id:", 10), mapping->inode);
}

static void list_mapping(struct survey *survey, pid_t pid, const struct file_mapping *mapping)
{
    if (!mapping->is_replaced || !is_to_be_kept(mapping))
        return;
    char *name = external_name(pid, mapping);
    const struct words *names = survey->externals;
    if (names->count && strcmp(names->items[names->count - 1], name) == 0)
        free(name);
    else
        words_add(survey->externals, name);
}

static void list_process(struct survey *survey, pid_t pid)
{
    visit_mappings(survey, pid, list_mapping);
}

void checkpoint_list_replaced(pid_t pid, struct words *names)
{
    struct survey survey = {.externals = names};
    visit_processes(&survey, pid, list_process);
    free(survey.problem); /* the imager will meet it too */
}

static struct inventory_file *find(const struct inventory *inventory, const char *path, uint64_t inode)
{
    for (int i = inventory->file_count - 1; i >= 0; i--)
        if (inventory->files[i].inode == inode && strcmp(inventory->files[i].path, path) == 0)
            return &inventory->files[i];
    return NULL;
}

static char *measure(struct inventory_file *file, int descriptor)
{
    struct statx status;
    struct stat plain;
    if (fstat(descriptor, &plain) != 0)
        return disk_failure("read", file->path);
    if (statx(descriptor, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 && (status.stx_mask & STATX_BTIME))
        file->born = status.stx_btime.tv_sec ^ (int64_t)status.stx_btime.tv_nsec << 32;
    file->size = plain.st_size;
    file->modified = nanoseconds_of(plain.st_mtim);
    file->changed = nanoseconds_of(plain.st_ctim);
    file->summed = file->is_written || file->role != FILE_DATA ? file->size : min64(file->size, INPUT_BYTES_SUMMED);
    return checksum_of_file(descriptor, 0, file->summed, false, &file->sum) ? NULL : disk_failure("read", file->path);
}

/* Enters one use of a file, which can be opened as `source`. Returns the rank's record, or NULL after a failure. */
static struct inventory_file *enter(struct survey *survey, struct inventory_file use, const char *source)
{
    struct inventory_file *known = find(survey->host, use.path, use.inode);
    if (!known) {
        use.path = inventory_own(survey->host, duplicate_text(use.path));
        known = inventory_add_file(survey->host, use);
        known->size = -1;
    }
    if (known->size < 0 || use.role > known->role || use.is_written > known->is_written) {
        known->role = (int)max64(known->role, use.role);
        known->is_written |= use.is_written;
        CLOSED int file = open(source, O_RDONLY | O_CLOEXEC);
        if (file < 0)
            survey->problem = disk_failure("read", use.path);
        else if (known->summed != known->size) /* a library's first mapping looks like data */
            survey->problem = measure(known, file);
        if (!survey->problem && known->role == FILE_KEPT) {
            FREED char *relative = inventory_kept_path(known);
            survey->problem = kept_add(survey->folder, relative, file, known->sum);
        }
        if (survey->problem)
            return NULL;
    }
    struct inventory_file *own = find(survey->rank, known->path, use.inode);
    if (!own)
        return inventory_add_file(survey->rank, *known);
    own->role = known->role;
    own->is_written = known->is_written;
    own->summed = known->summed;
    own->sum = known->sum;
    return own;
}

static void copy_mapping(struct survey *survey, pid_t pid, const struct file_mapping *mapping)
{
    enum { FILE_PAGE = 1, SWAPPED = 2, PRESENT = 4 }; /* the top bits of an entry in pagemap */
    if (mapping->inode != survey->lost->inode || strcmp(mapping->path, survey->lost->path) != 0)
        return;
    FREED char *memory_path = format_text("/proc/%d/mem", pid), *states_path = format_text("/proc/%d/pagemap", pid);
    CLOSED int memory = open(memory_path, O_RDONLY | O_CLOEXEC), states = open(states_path, O_RDONLY | O_CLOEXEC);
    ssize_t size = sysconf(_SC_PAGESIZE);
    FREED char *page = allocate((size_t)size, 1);
    off_t start = (off_t)mapping->start, length = (off_t)mapping->end - start, offset = (off_t)mapping->offset;
    bool is_copied = memory >= 0 && (lseek(survey->copy, 0, SEEK_END) >= offset + length ||
                                     ftruncate(survey->copy, offset + length) == 0);
    for (off_t done = 0; is_copied && done < length; done += size) {
        uint64_t state = 0;
        is_copied = pread(states, &state, sizeof state, (start + done) / size * (off_t)sizeof state) > 0;
        bool is_changed = state >> 61 & (PRESENT | SWAPPED) && !(state >> 61 & FILE_PAGE);
        if (is_copied && !is_changed &&
            pread(memory, page, (size_t)size, start + done) == size) /* unless past its end */
            is_copied = pwrite(survey->copy, page, (size_t)size, offset + done) == size;
    }
    if (!is_copied)
        survey->problem = disk_failure("keep the replaced file", mapping->path);
}

static void copy_process(struct survey *survey, pid_t pid)
{
    visit_mappings(survey, pid, copy_mapping);
}

/* Only root may open a mapped file that has no name. For other users it is pieced together from the pages that the
 * ranks have not changed; the others are in their images. */
static void note_replaced(struct survey *survey, pid_t pid, const struct file_mapping *mapping)
{
    CLOSED int source = open(mapping->link, O_RDONLY | O_CLOEXEC);
    if (source < 0 && !find(survey->host, mapping->path, mapping->inode)) {
        survey->lost = mapping;
        survey->copy = source = memfd_create("tutti-kept", MFD_CLOEXEC);
        for (int i = 0; i < survey->count; i++)
            visit_processes(survey, survey->pids[i], copy_process);
    }
    FREED char *link = format_text("/proc/self/fd/%d", source);
    struct inventory_file use = {.path = mapping->path, .inode = mapping->inode, .role = FILE_KEPT};
    struct inventory_file *file = survey->problem ? NULL : enter(survey, use, link);
    if (file && !file->external)
        file->external = inventory_own(survey->rank, external_name(pid, mapping));
}

static void note_mapping(struct survey *survey, pid_t pid, const struct file_mapping *mapping)
{
    struct stat status;
    struct inventory_file use = {.path = mapping->path, .inode = mapping->inode};
    FREED char *source = path_in(pid, mapping->path);
    if (mapping->is_replaced) {
        if (is_to_be_kept(mapping)) /* CRIU saves the content of others */
            note_replaced(survey, pid, mapping);
    } else if (stat(source, &status) == 0 && S_ISREG(status.st_mode)) {
        use.inode = status.st_ino;
        use.is_written = mapping->access[1] == 'w' && mapping->access[3] == 's';
        use.role = is_to_be_kept(mapping) ? FILE_KEPT : mapping->access[2] == 'x' ? FILE_CODE : FILE_DATA;
        struct inventory_file *file = enter(survey, use, source);
        if (file && !file->descriptors && use.is_written)
            file->flags = O_RDWR;
    }
}

/* Whether the rank has it from whatever started mpiexec. What it writes there is output, like its standard output. */
static bool is_inherited(const struct stat *file)
{
    DIR *own = opendir("/proc/self/fd");
    bool is_found = false;
    for (const struct dirent *entry; own && !is_found && (entry = readdir(own));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        struct stat status;
        is_found = number > STDERR_FILENO && fcntl(number, F_GETFD) == 0 && fstat(number, &status) == 0 &&
                   status.st_dev == file->st_dev && status.st_ino == file->st_ino;
    }
    if (own)
        closedir(own);
    return is_found;
}

static void note_descriptor(struct survey *survey, pid_t pid, const char *number)
{
    FREED char *link = format_text("/proc/%d/fd/%s", pid, number);
    FREED char *info = format_text("/proc/%d/fdinfo/%s", pid, number);
    char path[PATH_MAX];
    struct stat status;
    if (!read_path(link, path) || stat(link, &status) != 0 || !S_ISREG(status.st_mode) || is_deleted(path))
        return;
    int flags = (int)descriptor_info(info, "flags:", 8) & ~O_CLOEXEC;
    int64_t position = descriptor_info(info, "pos:", 10);
    if ((flags & O_PATH) || ((flags & O_ACCMODE) != O_RDONLY && is_inherited(&status)))
        return;
    bool is_known = find(survey->rank, path, status.st_ino);
    struct inventory_file use = {.path = path, .inode = status.st_ino, .is_written = (flags & O_ACCMODE) != O_RDONLY};
    struct inventory_file *file = enter(survey, use, link);
    if (!file)
        return;
    if (file->descriptors++)
        file->is_opened_variously |= flags != file->flags || position != file->position;
    else if (is_known) /* as a mapping */
        file->is_opened_variously = (flags & O_ACCMODE) != O_RDWR && (flags & O_ACCMODE) != file->flags;
    file->flags = flags;
    file->position = position;
}

static bool has_directory(const struct inventory *inventory, const char *path)
{
    for (int i = 0; i < inventory->directory_count; i++)
        if (strcmp(inventory->directories[i].path, path) == 0)
            return true;
    return false;
}

static void note_directory(struct survey *survey, pid_t pid)
{
    FREED char *link = format_text("/proc/%d/cwd", pid);
    char path[PATH_MAX];
    if (!read_path(link, path) || is_deleted(path) || has_directory(survey->rank, path))
        return;
    struct working_directory directory = {inventory_own(survey->host, duplicate_text(path)), survey->time, NULL};
    if (!has_directory(survey->host, path)) {
        inventory_add_directory(survey->host, directory);
        struct words names = {0};
        DIR *listing = opendir(link);
        for (const struct dirent *entry; listing && names.count < DIRECTORY_NAMES_MAX && (entry = readdir(listing));)
            if (entry->d_type != DT_DIR || *entry->d_name == '.') /* a checkpoint may be moved; "." marks the list */
                words_add(&names, inventory_own(survey->rank, duplicate_text(entry->d_name)));
        if (listing)
            closedir(listing);
        directory.names = inventory_own(survey->rank, names.items);
    }
    inventory_add_directory(survey->rank, directory);
}

static void note_process(struct survey *survey, pid_t pid)
{
    visit_mappings(survey, pid, note_mapping);
    FREED char *descriptors = format_text("/proc/%d/fd", pid);
    DIR *listing = opendir(descriptors);
    for (const struct dirent *entry; listing && !survey->problem && (entry = readdir(listing));)
        note_descriptor(survey, pid, entry->d_name);
    if (listing)
        closedir(listing);
    note_directory(survey, pid);
}

char *checkpoint_note_ranks(const char *generation, const int *ranks, const pid_t *pids, int count)
{
    INVENTORY(host);
    FREED char *folder = disk_parent(generation), *cpu = cpu_features();
    struct survey survey = {.folder = folder, .pids = pids, .count = count, .host = &host};
    for (int i = 0; !survey.problem && i < count; i++) {
        INVENTORY(own);
        FREED char *part = checkpoint_part(generation, "rank", ranks[i]);
        struct stat status;
        if (utimensat(AT_FDCWD, part, NULL, 0) != 0 || stat(part, &status) != 0)
            return disk_failure("write", part);
        survey.time = nanoseconds_of(status.st_mtim);
        survey.rank = &own;
        own.cpu = cpu;
        visit_processes(&survey, pids[i], note_process);
        if (!survey.problem)
            survey.problem = inventory_write(&own, generation, ranks[i]);
    }
    return survey.problem;
}
