/* A traced thread can be continued while the rest of its process stays stopped, and stops again when it is detached.
 * The calls that trace run in the loop's thread, whose waitpid would otherwise take their events. */
#include "launcher/agent/window_memory.h"

#include "base/children.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/random.h"
#include "base/reason.h"
#include "base/shared_file.h"
#include "checkpoint/checkpoint.h"
#include "job/shared_mappings.h"
#include "launcher/agent/imaging.h"
#include "launcher/agent/usage.h"
#include "net/local_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 60 }; /* for the parked thread, which makes only quick system calls */

struct held_process {
    int local_rank;
    pid_t pid, thread;
    bool lacks_memory;
};

struct kept_file {
    int host, number, file;
    dev_t device;
    ino_t inode;
};

static struct {
    struct held_process *processes;
    struct kept_file *files;
    size_t process_count, file_count;
    int host;
} held;

static pid_t find_thread(pid_t pid, bool (*is_sought)(pid_t thread))
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *threads = opendir(path);
    pid_t found = 0;
    for (const struct dirent *entry; threads && !found && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        found = thread && is_sought(thread) ? thread : 0;
    }
    if (threads)
        closedir(threads);
    return found;
}

static bool is_parked(pid_t thread)
{
    return usage_has_name(thread, PARKED_THREAD);
}

static bool has_ended(pid_t thread)
{
    return strchr("ZX", usage_state(thread));
}

static bool is_running(pid_t thread)
{
    return !strchr("TtZX", usage_state(thread));
}

static int64_t deadline_after(int seconds)
{
    return clock_nanoseconds() + (int64_t)seconds * SECOND;
}

static void find_processes(int local_rank, pid_t pid)
{
    pid_t thread = find_thread(pid, is_parked);
    if (thread) {
        held.processes = reallocate(held.processes, held.process_count + 1, sizeof *held.processes);
        held.processes[held.process_count++] = (struct held_process){local_rank, pid, thread, false};
        imaging_stop(local_rank);
        return;
    }
    size_t count;
    pid_t *children = children_of(pid, &count, NULL, NULL);
    while (count)
        find_processes(local_rank, children[--count]);
    free(children);
}

/* Once the parked thread has stopped, the others run no more of the program, but may be finishing a system call. */
static bool await_stop(const struct held_process *process, bool of_all_threads, int64_t deadline)
{
    for (int64_t nap = 100; kill(process->pid, SIGSTOP) == 0; nap = min64(2 * nap, 50000)) {
        if (of_all_threads ? !find_thread(process->pid, is_running) : !is_running(process->thread))
            break;
        if (clock_nanoseconds() > deadline)
            return false;
        usleep((useconds_t)nap);
    }
    return true;
}

/* Returns the signal to pass on, or -1 if the thread has not stopped. The process has had its SIGSTOP. */
static int take_stop(pid_t thread, int flags)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(thread, &status, __WALL | flags)) != thread || !WIFSTOPPED(status))
        return -1;
    return status >> 16 || WSTOPSIG(status) == SIGSTOP ? 0 : WSTOPSIG(status);
}

/* Keeps the thread running until the socket is readable. False if it has died. */
static bool await_thread(pid_t thread, int socket)
{
    for (int64_t deadline = deadline_after(PATIENCE_SECONDS); clock_nanoseconds() < deadline;) {
        int signal = take_stop(thread, WNOHANG);
        if (signal >= 0)
            ptrace(PTRACE_CONT, thread, 0L, (long)signal);
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, 1) > 0)
            return true;
        if (has_ended(thread))
            break;
    }
    errno = ETIMEDOUT;
    return false;
}

static struct kept_file *keep(struct kept_file file)
{
    held.files = reallocate(held.files, held.file_count + 1, sizeof *held.files);
    held.files[held.file_count] = file;
    return &held.files[held.file_count++];
}

static struct kept_file *keep_once(int file)
{
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return NULL;
    for (struct kept_file *kept = held.files; kept < held.files + held.file_count; kept++)
        if (kept->inode == facts.st_ino && kept->device == facts.st_dev) {
            close(file);
            return kept;
        }
    return keep((struct kept_file){held.host, (int)held.file_count + 1, file, facts.st_dev, facts.st_ino});
}

static struct kept_file *find_file(int host, int number)
{
    for (struct kept_file *kept = held.files; kept < held.files + held.file_count; kept++)
        if (kept->host == host && kept->number == number)
            return kept;
    errno = ENOENT;
    return NULL;
}

/* Answers until the thread hangs up. Gives 0 or an errno, as do the next two. */
static int serve(pid_t thread, int socket)
{
    socket_send(socket, "", 1, NO_DESCRIPTOR, 0);
    for (int outcome = ECONNRESET;;) {
        struct mapping_packet packet;
        int file;
        ssize_t length = await_thread(thread, socket) ? socket_receive(socket, &packet, sizeof packet, &file, 0) : -1;
        if (length != sizeof packet)
            return length < 0 ? errno : outcome;
        if (file == LOST_DESCRIPTOR)
            return EMFILE;
        if (file == NO_DESCRIPTOR && !packet.number) {
            outcome = packet.error;
            continue;
        }
        const struct kept_file *kept = file >= 0 ? keep_once(file) : find_file(packet.host, packet.number);
        if (!kept)
            return errno;
        packet = (struct mapping_packet){.number = kept->number, .host = kept->host};
        if (socket_send(socket, &packet, sizeof packet, file >= 0 ? NO_DESCRIPTOR : kept->file, 0) < 0)
            return errno;
    }
}

static int take_call(const struct held_process *process, int listener)
{
    while (await_thread(process->thread, listener)) {
        int socket = local_accept(listener, 0);
        if (socket < 0 && errno != EACCES && errno != EAGAIN)
            break;
        bool is_meant = socket >= 0 && local_peer(socket) == process->pid;
        int error = is_meant ? serve(process->thread, socket) : 0;
        if (socket >= 0)
            close(socket);
        if (is_meant)
            return error;
    }
    return errno;
}

static int give_order(struct held_process *process, int pipe, char order)
{
    uint64_t random;
    char record[40];
    random_fill(&random, sizeof random);
    size_t length = (size_t)snprintf(record, sizeof record, "!%ctutti-memory-%016" PRIx64, order, random) + 1;
    int listener = local_listen(record + 2, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (listener < 0)
        return errno;
    bool is_traced = ptrace(PTRACE_SEIZE, process->thread, 0L, 0L) == 0;
    if (is_traced)
        process->lacks_memory = order == ORDER_DROP;
    int error = is_traced && write(pipe, record, length) > 0 ? take_call(process, listener) : errno;
    close(listener);
    if (is_traced && ptrace(PTRACE_INTERRUPT, process->thread, 0L, 0L) == 0)
        ptrace(PTRACE_DETACH, process->thread, 0L, (long)max64(take_stop(process->thread, 0), 0));
    return error;
}

/* A process that has died is reported by others. */
static char *give_orders(struct parked_ranks parked, char order)
{
    for (struct held_process *process = held.processes; process < held.processes + held.process_count; process++) {
        int rank = parked.ranks[process->local_rank];
        if (process->lacks_memory == (order == ORDER_DROP))
            continue;
        /* Traced, it could otherwise swallow the SIGSTOP that CRIU leaves pending. */
        bool has_stopped = await_stop(process, false, deadline_after(PATIENCE_SECONDS));
        int error = has_stopped ? give_order(process, parked.pipes[process->local_rank], order) : ETIMEDOUT;
        if (error && !has_ended(process->thread))
            return format_text("rank %d cannot %s the memory of its windows: %s%s", rank,
                               order == ORDER_DROP ? "hand over" : "map", reason_of(error),
                               error == EPERM ? "; mpiexec must be allowed to ptrace it" : "");
    }
    return NULL;
}

void window_memory_stop(struct parked_ranks parked)
{
    for (int i = 0; i < parked.count; i++)
        if (parked.pids[i] > 0)
            find_processes(i, parked.pids[i]);
}

char *window_memory_await_stop(const int *ranks, int seconds)
{
    int64_t deadline = deadline_after(seconds);
    for (const struct held_process *process = held.processes; process < held.processes + held.process_count; process++)
        if (!await_stop(process, true, deadline))
            return format_text("rank %d has a thread that has not stopped within %d s; it may wait for a file system",
                               ranks[process->local_rank], seconds);
    return NULL;
}

char *window_memory_take(struct parked_ranks parked, int host)
{
    held.host = host;
    if (held.process_count)
        process_allow_descriptors(INT_MAX);
    return give_orders(parked, ORDER_DROP);
}

char *window_memory_return(struct parked_ranks parked)
{
    char *failure = give_orders(parked, ORDER_REGAIN);
    while (held.file_count)
        close(held.files[--held.file_count].file);
    held.process_count = 0;
    return failure;
}

char *window_memory_restore(struct parked_ranks parked)
{
    window_memory_stop(parked);
    for (size_t i = 0; i < held.process_count; i++)
        held.processes[i].lacks_memory = true;
    return window_memory_return(parked);
}

/* Holes are left out, since a large window is often mostly unused. The last extent is empty, and gives the size. */
struct extent {
    int64_t at, bytes;
};

static bool copy_bytes(int to, int from, int64_t bytes)
{
    errno = EIO;
    for (ssize_t copied; bytes > 0; bytes -= copied)
        if ((copied = sendfile(to, from, NULL, (size_t)min64(bytes, 1 << 30))) <= 0)
            return false;
    return true;
}

static bool write_extent(int file, struct extent extent)
{
    errno = ENOSPC;
    return write(file, &extent, sizeof extent) == sizeof extent;
}

static bool write_memory(int file, int memory)
{
    for (off_t at = 0, end; (at = lseek(memory, at, SEEK_DATA)) >= 0; at = end)
        if ((end = lseek(memory, at, SEEK_HOLE)) < 0 || lseek(memory, at, SEEK_SET) < 0 ||
            !write_extent(file, (struct extent){at, end - at}) || !copy_bytes(file, memory, end - at))
            return false;
    return errno == ENXIO && write_extent(file, (struct extent){lseek(memory, 0, SEEK_END), 0});
}

static bool read_memory(int memory, int file)
{
    errno = EIO;
    for (struct extent extent; read(file, &extent, sizeof extent) == sizeof extent;) {
        if (!extent.bytes)
            return ftruncate(memory, extent.at) == 0;
        if (lseek(memory, extent.at, SEEK_SET) < 0 || !copy_bytes(memory, file, extent.bytes))
            break;
    }
    return false;
}

char *window_memory_save(const char *generation)
{
    if (!held.file_count)
        return NULL;
    char *part = checkpoint_part(generation, "host", held.host), *failure = checkpoint_make_part(part);
    for (const struct kept_file *kept = held.files; !failure && kept < held.files + held.file_count; kept++) {
        char *path = format_text("%s/%d", part, kept->number);
        int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        int error = file >= 0 && write_memory(file, kept->file) ? 0 : errno;
        if (file >= 0 && close(file) != 0 && !error)
            error = errno;
        failure = error ? format_text("cannot write the memory of windows to %s: %s", path, reason_of(error)) : NULL;
        free(path);
    }
    free(part);
    return failure;
}

char *window_memory_seal(const char *generation)
{
    char *part = checkpoint_part(generation, "host", held.host);
    char *failure = access(part, F_OK) == 0 ? checkpoint_seal(part) : NULL;
    free(part);
    return failure;
}

char *window_memory_load(const char *generation, int former_host)
{
    char *part = checkpoint_part(generation, "host", former_host);
    bool has_more = access(part, F_OK) == 0 && !find_file(former_host, 1);
    char *failure = has_more ? checkpoint_verify(part) : NULL;
    for (int number = 1; has_more && !failure; number++) {
        char *path = format_text("%s/%d", part, number);
        process_allow_descriptors(INT_MAX);
        int saved = open(path, O_RDONLY | O_CLOEXEC), file = saved < 0 ? -1 : shared_file_create("tutti-window");
        has_more = saved >= 0 || errno != ENOENT;
        if (file >= 0)
            keep((struct kept_file){.host = former_host, .number = number, .file = file});
        if (has_more && (file < 0 || !read_memory(file, saved)))
            failure = format_text("cannot read the memory of windows from %s: %s", path, reason_of(errno));
        if (saved >= 0)
            close(saved);
        free(path);
    }
    free(part);
    return failure;
}
