/* Which file systems have incoherent client caches, and the system calls that get around those. */
#include "file/cache.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The numbers are those of statfs(2), of which <linux/magic.h> lacks many. */
static enum caching caching_of(uint32_t file_system)
{
    switch (file_system) {
    case 0x0000ef53: /* ext2, ext3 and ext4 */
    case 0x58465342: /* XFS */
    case 0x9123683e: /* Btrfs */
    case 0x2fc12fc1: /* ZFS */
    case 0xca451a4e: /* bcachefs */
    case 0xf2f52010: /* F2FS */
    case 0x3153464a: /* JFS */
    case 0x52654973: /* ReiserFS */
    case 0x00003434: /* NILFS */
    case 0x000072b6: /* JFFS2 */
    case 0x24051905: /* UBIFS */
    case 0x00004d44: /* FAT */
    case 0x2011bab0: /* exFAT */
    case 0x7366746e: /* ntfs3 */
    case 0x0000f15f: /* eCryptfs */
    case 0x01021994: /* tmpfs */
    case 0x858458f6: /* ramfs */
    case 0x794c7630: /* overlayfs, whose writable layer cannot be on a network */
    case 0x73717368: /* SquashFS */
    case 0xe0f5e1e2: /* EROFS */
    case 0x00009660: /* ISO 9660 */
    case 0x00009fa0: /* procfs */
    case 0x62656572: /* sysfs */
    /* The clients of these take locks of their own that keep their caches in step. */
    case 0x0bd00bd0: /* Lustre */
    case 0x47504653: /* GPFS */
    case 0x00c36400: /* CephFS */
    case 0x01161970: /* GFS2 */
    case 0x7461636f: /* OCFS2 */
        return CACHING_COHERENT;
    /* These pass on an O_DIRECT request of any place and length as it is. SMB does so only if it was set at opening. */
    case 0x00006969: /* NFS */
    case 0x01021997: /* 9p */
    case 0x65735546: /* FUSE and virtiofs */
        return CACHING_BYPASSED;
    default:
        return CACHING_FLUSHED;
    }
}

/* If the kernel is too old for this, cached attributes last until their time is up. */
static void refresh_attributes(int descriptor, const char *path)
{
    struct statx facts;
    (void)statx(descriptor, path, AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &facts);
}

/* Refreshes each folder of the path, since a client keeps its cached names until it sees the folder change. */
void cache_refresh_path(const char *path)
{
    char *folder = duplicate_text(path);
    refresh_attributes(AT_FDCWD, *path == '/' ? "/" : ".");
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        refresh_attributes(AT_FDCWD, folder);
        *slash = '/';
    }
    free(folder);
}

void cache_refresh(const struct file *file)
{
    if (file->caching == CACHING_COHERENT)
        return;
    refresh_attributes(file->descriptor, "");
    if (file->caching != CACHING_BYPASSED)
        (void)posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
}

/* O_DIRECT is set after opening, so that a FUSE server does not pass it on to a disk that needs alignment. */
static void bypass(struct file *file)
{
    if (file->caching == CACHING_UNTIL_SYNC)
        file->caching = fcntl(file->descriptor, F_SETFL, O_DIRECT) == 0 ? CACHING_BYPASSED : CACHING_FLUSHED;
}

void cache_distrust(struct file *file)
{
    bypass(file);
    cache_refresh(file);
}

int cache_flush(const struct file *file)
{
    return file->caching == CACHING_FLUSHED && TEMP_FAILURE_RETRY(fdatasync(file->descriptor)) ? errno : 0;
}

int64_t cache_true_size(const struct file *file)
{
    struct stat facts;
    if (file->caching == CACHING_COHERENT)
        return fstat(file->descriptor, &facts) == 0 ? facts.st_size : -1;
    refresh_attributes(file->descriptor, "");
    return lseek(file->descriptor, 0, SEEK_END); /* with O_DIRECT, NFS asks the server also on kernels without statx */
}

static bool is_on_nfs(const char *path)
{
    struct statfs system;
    char *folder = duplicate_text(path);
    bool is_known = statfs(path, &system) == 0 || statfs(dirname(folder), &system) == 0;
    free(folder);
    return is_known && system.f_type == NFS_SUPER_MAGIC;
}

/* With O_DIRECT, NFS asks for no delegation, whose recall would hold up the first write of another host. */
static int open_once(struct file *file, int flags, mode_t permissions, struct stat *facts)
{
    struct statfs system;
    int direct = !file->is_called_coherent && is_on_nfs(file->path) ? O_DIRECT : 0;
    file->descriptor = (int)TEMP_FAILURE_RETRY(open(file->path, flags | direct, permissions));
    if (file->descriptor < 0 || fstat(file->descriptor, facts) != 0 || (direct && fcntl(file->descriptor, F_SETFL, 0)))
        return errno;
    if (!S_ISREG(facts->st_mode) || file->is_called_coherent)
        file->caching = CACHING_COHERENT;
    else if (TEMP_FAILURE_RETRY(fstatfs(file->descriptor, &system)) != 0)
        file->caching = CACHING_FLUSHED;
    else
        file->caching = caching_of(file->file_system = (uint32_t)system.f_type);
    return 0;
}

static bool names_same_file(const char *path, const struct stat *opened)
{
    struct stat named;
    return stat(path, &named) == 0 && named.st_ino == opened->st_ino;
}

int cache_open(struct file *file, int flags, mode_t permissions, struct stat *facts)
{
    int reason = open_once(file, flags, permissions, facts);
    if (!reason && file->caching == CACHING_COHERENT)
        return 0;
    cache_refresh_path(file->path);
    if (reason || (!(flags & O_EXCL) && !names_same_file(file->path, facts))) {
        if (file->descriptor >= 0)
            close(file->descriptor);
        if ((reason = open_once(file, flags, permissions, facts)))
            return reason;
    }
    if (file->caching == CACHING_BYPASSED)
        file->caching = CACHING_UNTIL_SYNC;
    if ((flags & O_ACCMODE) != O_RDONLY)
        bypass(file);
    if (file->caching == CACHING_FLUSHED) /* a page that is being read ahead cannot be dropped */
        (void)posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_RANDOM);
    cache_refresh(file);
    return fstat(file->descriptor, facts) == 0 ? 0 : errno;
}

bool cache_follow_move(struct file *file)
{
    struct statfs system;
    if (!file->file_system || fstatfs(file->descriptor, &system) != 0 || (uint32_t)system.f_type == file->file_system)
        return false;
    file->caching = caching_of(file->file_system = (uint32_t)system.f_type);
    (void)fcntl(file->descriptor, F_SETFL, 0);
    if (file->caching == CACHING_BYPASSED)
        file->caching = CACHING_UNTIL_SYNC;
    cache_distrust(file);
    return true;
}
