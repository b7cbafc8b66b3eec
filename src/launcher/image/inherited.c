/* After a restart, an inherited pipe, socket or terminal is the one that the new mpiexec has under the same number, or
 * else one that leads nowhere. A file is opened again, unless it was held for a lock, as by flock(1). */
#include "launcher/image/inherited.h"

#include "base/shared_file.h"
#include "base/text.h"
#include "launcher/image/criu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum inherited_kind { INHERITED_PIPE, INHERITED_SOCKET, INHERITED_TERMINAL, INHERITED_FILE };

struct inherited_descriptor {
    int number, kind, access_mode;
    const char *external, *name; /* CRIU's, for a dump and for a restore; the first may be NULL */
    const char *path;            /* of a file that is to be opened again; or NULL */
};

static void pass_descriptor(struct serial *serial, void *object)
{
    struct inherited_descriptor *one = object;
    pass_int(serial, &one->number, 0, INT_MAX);
    pass_int(serial, &one->kind, 0, INHERITED_FILE);
    pass_int(serial, &one->access_mode, 0, O_ACCMODE);
    pass_text(serial, &one->name);
    pass_optional_text(serial, &one->path);
}

void pass_inherited(struct serial *serial, void *object)
{
    struct inherited *list = object;
    list->items = pass_array(serial, list->items, &list->count, 0, sizeof *list->items, pass_descriptor);
}

static int kind_of(int descriptor, struct stat *file)
{
    if (fcntl(descriptor, F_GETFD) != 0 || fstat(descriptor, file) != 0)
        return -1;
    return S_ISFIFO(file->st_mode)   ? INHERITED_PIPE
           : S_ISSOCK(file->st_mode) ? INHERITED_SOCKET
           : isatty(descriptor)      ? INHERITED_TERMINAL
                                     : INHERITED_FILE;
}

static void describe_file(struct inherited_descriptor *one, uint64_t inode)
{
    char path[48], info[512] = "";
    (void)snprintf(path, sizeof path, "/proc/self/fdinfo/%d", one->number);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *mount = read(file, info, sizeof info - 1) > 0 ? strstr(info, "mnt_id:") : NULL;
    close(file);
    one->external = one->name =
        format_text("file[%lx:%" PRIx64 "]", mount ? strtoul(mount + strlen("mnt_id:"), NULL, 10) : 0, inode);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", one->number);
    one->path = strstr(info, "lock:") ? NULL : realpath(path, NULL);
}

static struct inherited own;

static void add_own(int descriptor)
{
    struct stat file;
    struct inherited_descriptor one = {descriptor, .kind = kind_of(descriptor, &file)};
    if (one.kind < 0)
        return;
    uint64_t inode = file.st_ino;
    one.access_mode = fcntl(descriptor, F_GETFL) & O_ACCMODE;
    if (one.kind == INHERITED_FILE)
        describe_file(&one, inode);
    else if (one.kind == INHERITED_TERMINAL)
        one.external = one.name =
            format_text("tty[%" PRIx64 ":%" PRIx64 "]", (uint64_t)file.st_rdev, (uint64_t)file.st_dev);
    else
        one.name = format_text("%s:[%" PRIu64 "]", one.kind == INHERITED_PIPE ? "pipe" : "socket", inode);
    if (one.kind == INHERITED_SOCKET)
        one.external = format_text("unix[%" PRIu64 "]", inode);
    own.items = reallocate(own.items, (size_t)own.count + 1, sizeof one);
    own.items[own.count++] = one;
}

/* All that the launcher opens itself closes on exec. */
struct inherited inherited_own(void)
{
    static bool is_known;
    DIR *list = is_known ? NULL : opendir("/proc/self/fd");
    int64_t descriptor;
    for (const struct dirent *entry; list && (entry = readdir(list));)
        if (text_to_integer(entry->d_name, STDERR_FILENO + 1, INT_MAX, &descriptor))
            add_own((int)descriptor);
    is_known |= list && closedir(list) == 0;
    return own;
}

void inherited_leave_out(struct words *command, struct inherited list)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i].external)
            words_add(command, format_text("--external=%s", list.items[i].external));
}

static int find_successor(const struct inherited_descriptor *old)
{
    int found = -1;
    for (const struct inherited_descriptor *one = own.items; one < own.items + own.count; one++)
        if (one->kind == old->kind && (one->number == old->number || (found < 0 && one->kind == INHERITED_TERMINAL)))
            found = one->number;
    return found;
}

/* CRIU can neither restore nor save a terminal that has been hung up, so the agent keeps both of its ends. */
void inherited_prepare(struct inherited list)
{
    inherited_own();
    for (int i = 0; i < list.count; i++) {
        if (list.items[i].kind != INHERITED_TERMINAL || find_successor(&list.items[i]) >= 0)
            continue;
        int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (unlockpt(master) == 0)
            add_own(open(ptsname(master), O_RDWR | O_NOCTTY));
    }
}

void inherited_replace(struct words *command, struct inherited list)
{
    for (const struct inherited_descriptor *old = list.items; old < list.items + list.count; old++) {
        int ends[2] = {-1, -1};
        if (old->kind != INHERITED_FILE)
            ends[0] = dup(find_successor(old));
        else if (!old->path || (ends[0] = open(old->path, old->access_mode | O_NONBLOCK)) < 0)
            ends[0] = shared_file_create("inherited");
        if (ends[0] < 0 && old->kind == INHERITED_SOCKET)
            socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
        /* CRIU opens a pipe anew, which its owner may not allow. It can make one that leads nowhere itself. */
        if (ends[0] >= 0 &&
            (old->kind != INHERITED_PIPE || access(format_text("/proc/self/fd/%d", ends[0]), W_OK) == 0))
            criu_inherit(command, ends[0], old->name);
    }
}
