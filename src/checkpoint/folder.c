/* The folder as the root sees it: its lock, its generations, and the rename of the manifest that commits one. */
#include "base/random.h"
#include "base/text.h"
#include "base/tree.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/checksum.h"
#include "checkpoint/cpu.h"
#include "checkpoint/disk.h"
#include "checkpoint/inventory.h"
#include "checkpoint/kept.h"
#include "checkpoint/manifest.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define LOCK_NAME MANIFEST_NAME ".lock"

bool checkpoint_exists(const char *folder)
{
    FREED char *path = format_text("%s/" MANIFEST_NAME, folder);
    CLOSED int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* unlike stat, this asks an NFS server */
    return file >= 0 || (errno != ENOENT && errno != ENOTDIR);
}

/* The manifest points into `*text`, which the caller frees. */
static char *read_manifest(const char *folder, struct manifest *manifest, char **text)
{
    FREED char *path = format_text("%s/" MANIFEST_NAME, folder);
    struct blob bytes;
    *manifest = (struct manifest){.release = "", .machine = "", .generation = ""};
    char *problem = disk_read(path, &bytes);
    *text = bytes.bytes;
    return problem ? problem : manifest_decode(bytes, path, manifest);
}

static bool is_generation(const char *name)
{
    const char *rest = text_after(name, "tutti-");
    size_t digits = rest ? strspn(rest, "0123456789") : 0;
    return digits && rest[digits] == '-' && strspn(rest + digits + 1, "0123456789abcdef") == 16 && !rest[digits + 17];
}

/* Returns whether there are others than `spared`. */
static bool find_generations(const char *folder, const char *spared, bool removes)
{
    bool has_found = false;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!is_generation(entry->d_name) || strcmp(entry->d_name, spared) == 0)
            continue;
        FREED char *path = format_text("%s/%s", folder, entry->d_name);
        has_found = true;
        if (removes)
            disk_remove(path);
    }
    if (listing)
        closedir(listing);
    return has_found;
}

static char *take_lock(struct checkpoint *self, bool writes)
{
    FREED char *path = format_text("%s/" LOCK_NAME, self->folder);
    self->lock = open(path, (writes ? O_RDWR : O_RDONLY) | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (self->lock < 0)
        return !writes && (errno == EROFS || errno == EACCES) ? NULL : disk_failure("write", path);
    fchmod(self->lock, 0600);
    struct stat status;
    bool is_busy = flock(self->lock, (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0;
    if (is_busy && errno != EWOULDBLOCK)
        return format_text("cannot lock %s: %s. Choose a folder on a file system that has locks", path,
                           strerror(errno));
    if (is_busy || fstat(self->lock, &status) != 0 || !status.st_nlink)
        return format_text("another job is %s %s just now. Try again when it has finished",
                           writes ? "writing or restarting from" : "writing a checkpoint to", self->folder);
    return NULL;
}

static void release(struct checkpoint *self)
{
    if (self->lock >= 0) {
        flock(self->lock, LOCK_UN); /* a child may share it */
        close(self->lock);
    }
    free(self->folder);
    free(self->generation);
    free(self->mpiexec);
    *self = (struct checkpoint){.lock = -1};
}

static char *release_if(struct checkpoint *self, char *problem)
{
    if (problem)
        release(self);
    return problem;
}

static char *find_folder(struct checkpoint *self, const char *folder)
{
    struct stat status;
    *self = (struct checkpoint){.lock = -1, .folder = realpath(folder, NULL)};
    if (!self->folder || stat(self->folder, &status) != 0)
        return disk_failure("open the checkpoint folder", folder);
    return S_ISDIR(status.st_mode) ? NULL : format_text("%s is not a folder, which a checkpoint is", folder);
}

static bool is_empty(const char *folder)
{
    int count = 0;
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    while (count < 3 && readdir(listing))
        count++;
    closedir(listing);
    return count < 3;
}

/* A folder that holds other files keeps its mode. */
static char *make_private(const char *folder)
{
    struct stat status;
    if (stat(folder, &status) == 0 && status.st_uid == geteuid() && is_empty(folder))
        chmod(folder, 0700);
    FREED char *flaw = disk_check_folder(folder);
    return flaw ? format_text("another user owns or can write %s, so a checkpoint there would be refused. Name a new "
                              "folder, such as %s/saved",
                              folder, folder)
                : NULL;
}

char *checkpoint_check_folder(const char *folder)
{
    FREED char *path = format_text("%s/", folder);
    bool exists = true;
    while (access(path, W_OK | X_OK) != 0) {
        if (errno != ENOENT || strlen(path) == 1)
            return disk_failure("write in", path);
        *strrchr(path, '/') = '\0';
        strrchr(path, '/')[1] = '\0';
        exists = false;
    }
    return exists ? make_private(folder) : NULL;
}

/* Removes failed attempts. Whatever else is there stays until the commit. */
static char *take_over(struct checkpoint *self, bool replaces)
{
    struct manifest last;
    FREED char *text = NULL;
    if (!checkpoint_exists(self->folder)) {
        find_generations(self->folder, "", true);
        return NULL;
    }
    FREED char *flaw = read_manifest(self->folder, &last, &text);
    if (!flaw)
        find_generations(self->folder, last.generation, true);
    if (!flaw && last.lineage == self->lineage)
        self->number = last.number + 1;
    else if (!replaces)
        return format_text("%s holds %s. Remove it, choose another folder, or use tutti checkpoint --replace",
                           self->folder, flaw ? "a " MANIFEST_NAME " that cannot be read" : "another job's checkpoint");
    return NULL;
}

char *checkpoint_begin_generation(struct checkpoint *self, const char *folder, uint64_t lineage, bool replaces)
{
    *self = (struct checkpoint){.lock = -1};
    char *problem = disk_make_folders(folder);
    if (problem || (problem = find_folder(self, folder)))
        return release_if(self, problem);
    self->lineage = lineage;
    self->number = 1;
    self->time = time(NULL);
    if ((problem = make_private(self->folder)) || (problem = take_lock(self, true)) ||
        (problem = take_over(self, replaces)))
        return release_if(self, problem);
    /* No host has looked for this name before, so none has cached its absence, or still writes there. */
    uint64_t chance;
    random_fill(&chance, sizeof chance);
    self->generation = format_text("%s/tutti-%" PRId64 "-" SUM_FORMAT, self->folder, self->number, chance);
    self->is_begun = true;
    return release_if(self, disk_make_folder(self->generation));
}

/* Keeps a tree with this program and the site's settings, in which the program finds both as usual. */
static char *keep_mpiexec(const char *folder, struct manifest *manifest, struct inventory *owner)
{
    static const char *const names[] = {"bin/mpiexec", "etc/tutti.conf"};
    const char *sources[] = {"/proc/self/exe", inventory_own(owner, tree_path(names[1]))};
    uint64_t sums[COUNT_OF(names)] = {0};
    if (!checksum_of_path(sources[0], &sums[0]))
        return disk_failure("read", "mpiexec");
    manifest->file_count = checksum_of_path(sources[1], &sums[1]) ? 2 : 1;
    char *problem = NULL;
    for (int i = 0; !problem && i < manifest->file_count; i++) {
        char *path = inventory_own(owner, kept_path(checksum_of(sums, sizeof sums), names[i]));
        CLOSED int file = open(sources[i], O_RDONLY | O_CLOEXEC);
        manifest->files[i] = (struct manifest_file){path, sums[i]};
        problem = kept_add(folder, path, file, sums[i]);
    }
    return problem;
}

static char *write_manifest(const struct checkpoint *self, const struct manifest *manifest)
{
    struct blob bytes = manifest_encode(manifest);
    FREED char *draft = format_text("%s/" MANIFEST_NAME, self->generation);
    FREED char *path = format_text("%s/" MANIFEST_NAME, self->folder);
    char *problem = disk_write(draft, bytes);
    free(bytes.bytes);
    if (problem || (problem = disk_sync(draft)))
        return problem;
    return rename(draft, path) == 0 ? disk_sync(self->folder) : disk_failure("write", path);
}

char *checkpoint_commit(const struct checkpoint *self)
{
    INVENTORY(all);
    struct manifest manifest = {.release = TUTTI_VERSION,
                                .machine = CPU_MACHINE,
                                .generation = basename(self->generation),
                                .lineage = self->lineage,
                                .number = self->number,
                                .time = self->time};
    char *problem = inventory_unite(&all, self->generation);
    if (problem || (problem = inventory_write(&all, self->generation, -1)) ||
        (problem = keep_mpiexec(self->folder, &manifest, &all)) || (problem = checkpoint_seal(self->generation)) ||
        (problem = write_manifest(self, &manifest)))
        return problem;

    struct words needed = {0};
    words_add(&needed, manifest.files[0].path);
    for (int i = 0; i < all.file_count; i++)
        if (all.files[i].role == FILE_KEPT)
            words_add(&needed, inventory_own(&all, inventory_kept_path(&all.files[i])));
    find_generations(self->folder, manifest.generation, true);
    kept_prune(self->folder, &needed);
    free(needed.items);
    return NULL;
}

static char *check_manifest(struct checkpoint *self, const struct manifest *manifest)
{
    if (strcmp(manifest->machine, CPU_MACHINE) != 0)
        return format_text("%s was saved on the architecture %s, and this is " CPU_MACHINE ". Restart it on a host of "
                           "that kind",
                           self->folder, manifest->machine);
    char *problem = NULL;
    for (int i = 0; !problem && i < manifest->file_count; i++)
        problem = kept_check(self->folder, manifest->files[i].path, manifest->files[i].sum);
    uint64_t own;
    if (problem || !checksum_of_path("/proc/self/exe", &own))
        return problem ? problem : disk_failure("read", "mpiexec");
    self->generation = format_text("%s/%s", self->folder, manifest->generation);
    self->lineage = manifest->lineage;
    self->number = manifest->number;
    self->time = manifest->time;
    if (own == manifest->files[0].sum)
        return checkpoint_verify(self->generation);
    self->mpiexec = format_text("%s/%s", self->folder, manifest->files[0].path);
    if (access(self->mpiexec, X_OK) != 0)
        return format_text("%s was saved by another build of Tutti (%s), whose kept %s may not be run. Give it mode "
                           "700, on a file system that is not mounted noexec",
                           self->folder, manifest->release, self->mpiexec);
    return NULL;
}

char *checkpoint_open(struct checkpoint *self, const char *folder)
{
    struct manifest manifest;
    FREED char *text = NULL;
    char *problem = find_folder(self, folder);
    if (!problem && !checkpoint_exists(self->folder))
        problem = find_generations(self->folder, "", false)
                      ? format_text("the checkpoint in %s is incomplete: it has no file " MANIFEST_NAME ", which is "
                                    "written last. If it is not still being saved or copied, start the job anew",
                                    folder)
                      : format_text("%s holds no checkpoint. Name a folder that tutti checkpoint has written", folder);
    if (!problem && !(problem = disk_check_folder(self->folder)) && !(problem = take_lock(self, false)) &&
        !(problem = read_manifest(self->folder, &manifest, &text)))
        problem = check_manifest(self, &manifest);
    return release_if(self, problem);
}

/* For the holder of the lock, once there is no manifest. */
static void clear(const char *folder)
{
    FREED char *lock = format_text("%s/" LOCK_NAME, folder);
    find_generations(folder, "", true);
    kept_prune(folder, &(struct words){0});
    unlink(lock);
}

void checkpoint_close(struct checkpoint *self)
{
    if (self->is_begun && !checkpoint_exists(self->folder)) {
        clear(self->folder);
    } else if (self->is_begun) { /* a child may have committed it, so only the manifest knows */
        struct manifest manifest;
        FREED char *text = NULL, *flaw = read_manifest(self->folder, &manifest, &text);
        if (!flaw && strcmp(manifest.generation, basename(self->generation)) != 0)
            disk_remove(self->generation);
    }
    release(self);
}

char *checkpoint_remove(const char *folder, uint64_t lineage)
{
    struct checkpoint self;
    struct manifest manifest;
    FREED char *text = NULL, *path = format_text("%s/" MANIFEST_NAME, folder);
    if (!checkpoint_exists(folder))
        return NULL;
    char *problem = find_folder(&self, folder);
    if (!problem && !(problem = take_lock(&self, true)) && !(problem = read_manifest(folder, &manifest, &text)) &&
        manifest.lineage == lineage &&
        !(problem = unlink(path) == 0 ? disk_sync(folder) : disk_failure("remove", path)))
        clear(folder);
    release(&self);
    rmdir(folder);
    return problem;
}
