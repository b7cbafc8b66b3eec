/* After a restart, an inherited pipe, socket, terminal or output file is the one that the new mpiexec has under the
 * same number. Failing that, a file is appended to, and the others lead nowhere. An input file is read on where it was.
 * The lock of flock(1) is for the new shell to hold. */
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

enum inherited_kind {
    INHERITED_PIPE,
    INHERITED_SOCKET,
    INHERITED_TERMINAL,
    INHERITED_LOCK,
    INHERITED_INPUT,
    INHERITED_OUTPUT
};

struct inherited_descriptor {
    int number, kind;
    const char *external, *name; /* CRIU's, for a dump and for a restore; the first may be NULL */
    const char *path;            /* of a file; or NULL */
};

static void pass_descriptor(struct serial *serial, void *object)
{
    struct inherited_descriptor *one = object;
    pass_int(serial, &one->number, 0, INT_MAX);
    pass_int(serial, &one->kind, 0, INHERITED_OUTPUT);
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
    return S_ISFIFO(file->st_mode)                                                           ? INHERITED_PIPE
           : S_ISSOCK(file->st_mode)                                                         ? INHERITED_SOCKET
           : isatty(descriptor)                                                              ? INHERITED_TERMINAL
           : !S_ISREG(file->st_mode) || (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY ? INHERITED_INPUT
                                                                                             : INHERITED_OUTPUT;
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
    one->path = realpath(path, NULL);
    if (strstr(info, "lock:"))
        one->kind = INHERITED_LOCK;
}

static struct inherited own;

static void add_own(int descriptor)
{
    struct stat file;
    struct inherited_descriptor one = {descriptor, .kind = kind_of(descriptor, &file)};
    if (one.kind < 0)
        return;
    uint64_t inode = file.st_ino;
    if (one.kind >= INHERITED_INPUT)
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

/* CRIU opens an external file anew, and checks its size. It takes a descriptor as it is under the file's name without
 * the first letter, which it takes for a slash. */
static void replace_file(struct words *command, const struct inherited_descriptor *old)
{
    int file = old->kind == INHERITED_OUTPUT ? dup(find_successor(old)) : -1;
    if (file < 0 && old->path && old->kind != INHERITED_LOCK)
        file = open(old->path, O_NONBLOCK | (old->kind == INHERITED_INPUT ? O_RDONLY : O_WRONLY | O_APPEND));
    bool is_read_on = file >= 0 && old->kind == INHERITED_INPUT;
    criu_inherit(command, file < 0 ? shared_file_create("inherited") : file, old->name + !is_read_on);
}

void inherited_replace(struct words *command, struct inherited list)
{
    for (const struct inherited_descriptor *old = list.items; old < list.items + list.count; old++) {
        if (old->kind >= INHERITED_LOCK) {
            replace_file(command, old);
            continue;
        }
        int ends[2] = {dup(find_successor(old)), -1};
        if (ends[0] < 0 && old->kind == INHERITED_SOCKET)
            socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
        /* CRIU opens a pipe anew, which its owner may not allow. It can make one that leads nowhere itself. */
        if (old->kind == INHERITED_PIPE ? access(format_text("/proc/self/fd/%d", ends[0]), W_OK) == 0 : ends[0] >= 0)
            criu_inherit(command, ends[0], old->name);
    }
}
