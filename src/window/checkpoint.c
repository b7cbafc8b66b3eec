/* The agent keeps the memory of mapped windows meanwhile. If a restart parts a window's members, each host gets a copy
 * of it, in which each member keeps its own part, and the window goes on by messages. */
#include "window/checkpoint.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "job/job.h"
#include "job/shared_mappings.h"
#include "net/local_socket.h"
#include "net/socket.h"
#include "transport/shared_memory.h"
#include "window/arena.h"
#include "window/failure.h"
#include "window/mapping.h"
#include "window/passive_lock.h"
#include "window/rdma.h"
#include "window/serve.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct parked_mapping {
    struct shared_mapping mapping;
    struct mapping_packet receipt; /* its number is 0 unless the agent has the file */
};

static struct {
    struct parked_mapping *all;
    size_t count;
    bool lacks_file;
    char thread_name[16];
    atomic_bool is_away;
    struct sigaction on_fault; /* the program's, while the memory is away */
} parked;

static struct win *next_window(size_t *slot)
{
    while (*slot < object_table.size) {
        struct win *win = (struct win *)object_table.slots[(*slot)++];
        if (win->object.kind == OBJECT_WIN)
            return win;
    }
    return NULL;
}

static void note_lack_of_file(struct shared_mapping mapping)
{
    parked.lacks_file |= *mapping.file < 0;
}

enum readiness windows_readiness(void)
{
    size_t slot = FIRST_FREE_SLOT;
    for (const struct win *win; (win = next_window(&slot));)
        if (win->mapping && !win->comm->group->has_external_peers && group_member_elsewhere(win->comm->group) >= 0)
            return checkpoint_refuse("shares a window's memory with a rank under another name of this host; use one "
                                     "name for each host");
    parked.lacks_file = false;
    arenas_visit(note_lack_of_file);
    shared_heaps_visit(note_lack_of_file);
    if (parked.lacks_file)
        return checkpoint_refuse("had no descriptor to spare for a window's memory; raise the hard limit of ulimit -n");
    return windows_in_flux ? checkpoint_put_off("is making a window, or waits to update one") : READY;
}

static void enlist(struct shared_mapping mapping)
{
    parked.all = reallocate(parked.all, parked.count + 1, sizeof *parked.all);
    parked.all[parked.count++] = (struct parked_mapping){.mapping = mapping};
}

void windows_suspend(void)
{
    size_t slot = FIRST_FREE_SLOT;
    for (const struct win *win; (win = next_window(&slot));) {
        if (win->mapping && win->flavor == MPI_WIN_FLAVOR_SHARED)
            checkpoint_keep_with(window_peer(win, 0));
        else if (win->mapping && win->has_shown_others)
            for (int rank = 0; rank < win->comm->size; rank++)
                checkpoint_keep_with(window_peer(win, rank));
    }
    arenas_visit(enlist);
    shared_heaps_visit(enlist);
    if (!parked.count)
        return;
    prctl(PR_GET_NAME, parked.thread_name);
    prctl(PR_SET_NAME, PARKED_THREAD);
}

/* Not by mmap, which sanitizers and libfabric intercept, with locks of their own. Gives 0 or an errno. */
static int map_over(char *start, size_t bytes, int access, int flags, int file)
{
#ifdef SYS_mmap2
    enum { CALL = SYS_mmap2 };
#else
    enum { CALL = SYS_mmap };
#endif
    return syscall(CALL, start, bytes, access, flags | MAP_FIXED | MAP_NORESERVE, file, 0L) == -1 ? errno : 0;
}

static int exchange(int agent, struct mapping_packet *packet, int given, int *taken)
{
    errno = ECONNRESET;
    if (socket_send(agent, packet, sizeof *packet, given, 0) < 0 ||
        socket_receive(agent, packet, sizeof *packet, taken, 0) != sizeof *packet)
        return errno;
    return taken && *taken < 0 ? EMFILE : 0;
}

static int drop(int agent, struct parked_mapping *one)
{
    const struct shared_mapping *mapping = &one->mapping;
    int error = exchange(agent, &one->receipt, *mapping->file, NULL);
    if (error)
        return error;
    close(*mapping->file);
    return map_over(mapping->start, mapping->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static int regain(int agent, struct parked_mapping *one)
{
    const struct shared_mapping *mapping = &one->mapping;
    int error = exchange(agent, &one->receipt, NO_DESCRIPTOR, mapping->file);
    if (error || (error = map_over(mapping->start, mapping->bytes, PROT_NONE, MAP_SHARED, *mapping->file)))
        return error;
    if (syscall(SYS_mprotect, mapping->start, mapping->accessible, PROT_READ | PROT_WRITE) != 0)
        return errno;
    one->receipt.number = 0;
    return 0;
}

/* For a thread that someone else's SIGCONT has let run. It then tries again, under the program's own handler. */
static void await_memory(int signal UNUSED)
{
    int error = errno;
    while (atomic_load_explicit(&parked.is_away, memory_order_relaxed))
        syscall(SYS_ppoll, NULL, 0L, &(long[]){0, 20 * MILLISECOND}, NULL, 0L);
    errno = error;
}

static void set_away(bool is_away)
{
    struct sigaction waits = {.sa_handler = await_memory, .sa_flags = SA_ONSTACK};
    if (!parked.count || is_away == atomic_load_explicit(&parked.is_away, memory_order_relaxed))
        return;
    sigaction(SIGSEGV, is_away ? &waits : &parked.on_fault, is_away ? &parked.on_fault : NULL);
    atomic_store_explicit(&parked.is_away, is_away, memory_order_relaxed);
}

void windows_obey_agent(const char *order)
{
    int agent = local_dial(order + 1, SOCK_SEQPACKET, 0), error = 0;
    if (agent < 0)
        return;
    socket_receive(agent, &(char){0}, 1, NULL, 0);
    set_away(true);
    for (struct parked_mapping *one = parked.all; one < parked.all + parked.count && !error; one++) {
        if (*order == ORDER_DROP)
            error = drop(agent, one);
        else if (one->receipt.number)
            error = regain(agent, one);
    }
    set_away(*order == ORDER_DROP);
    socket_send(agent, &(struct mapping_packet){.error = error}, sizeof(struct mapping_packet), NO_DESCRIPTOR, 0);
    close(agent);
}

/* Each fence stays a barrier, since some members may be inside one. */
static void go_on_by_messages(struct win *win)
{
    passive_locks_leave_mapping(win);
    window_leave_mapping(win);
    win->overlaps_mapped = true;
    window_start_serving(win);
}

void windows_resume(void)
{
    for (size_t i = 0; i < parked.count; i++)
        if (parked.all[i].receipt.number)
            die("the memory of a window has not come back after a checkpoint");
    if (parked.count)
        prctl(PR_SET_NAME, parked.thread_name);
    free(parked.all);
    parked.all = NULL;
    parked.count = 0;
    size_t slot = FIRST_FREE_SLOT;
    for (struct win *win; (win = next_window(&slot));) {
        if (win->mapping && group_member_elsewhere(win->comm->group) >= 0)
            go_on_by_messages(win);
        rdma_resume(win);
    }
}
