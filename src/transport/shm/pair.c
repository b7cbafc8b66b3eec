/* Segments for pairs of external peers. As over TCP, each side says goodbye after its last frame. */
#include "transport/shm/pair.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/shared_file.h"
#include "net/events.h"
#include "transport/shm/shm.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Long enough to span the pauses of a conversation, after which polling a silent pair only slows the others. */
enum { IDLE_POLLS_UNTIL_COLD = 20000 };

struct pair {
    struct shm_segment segment;
    int peers[2];
    struct link *link;
    struct list all, hot;
    struct watch rings, hangup; /* in the foreground and the background */
    unsigned idle_polls;
};

static struct {
    struct list all, hot; /* the hot ones are polled, and the others ring */
    struct transport transport;
} pairs = {.all = LIST_EMPTY(pairs.all), .hot = LIST_EMPTY(pairs.hot)};

static size_t segment_bytes(void)
{
    return (size_t)shm_segment_bytes(&(struct shm_segment){.members = 2});
}

static struct pair *map(int descriptor, int own_member)
{
    void *memory = mmap(NULL, segment_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, descriptor, 0);
    if (memory == MAP_FAILED)
        return NULL;
    struct pair *pair = allocate_zeroed(1, sizeof *pair);
    pair->segment = (struct shm_segment){.members = 2, .peers = pair->peers};
    shm_segment_attach(&pair->segment, memory, own_member);
    return pair;
}

struct pair *pair_create(int *descriptor)
{
    int file = shared_file_of_size("tutti-pair", segment_bytes());
    struct pair *pair = file >= 0 ? map(file, 0) : NULL;
    if (pair)
        *descriptor = file;
    else if (file >= 0)
        close(file);
    return pair;
}

struct pair *pair_join(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) == 0 && (size_t)file.st_size == segment_bytes() ? map(descriptor, 1) : NULL;
}

void pair_free(struct pair *pair)
{
    munmap(pair->segment.commons, pair->segment.bytes);
    free(pair);
}

static void warm(struct pair *pair)
{
    pair->idle_polls = 0;
    if (list_is_empty(&pair->hot))
        list_append(&pairs.hot, &pair->hot);
}

static bool cool(struct pair *pair)
{
    pair->idle_polls = 0;
    if (!shm_request_ring(&pair->segment))
        return false;
    list_leave(&pair->hot);
    return true;
}

bool pairs_poll(void)
{
    bool got_frame = false;
    LIST_FOR_EACH(link, &pairs.hot) {
        struct pair *pair = CONTAINER_OF(link, struct pair, hot);
        if (shm_poll(&pair->segment)) {
            pair->idle_polls = 0;
            got_frame = true;
        } else if (++pair->idle_polls == IDLE_POLLS_UNTIL_COLD) {
            cool(pair);
        }
    }
    return got_frame;
}

bool pairs_request_ring(void)
{
    LIST_FOR_EACH(link, &pairs.hot)
        cool(CONTAINER_OF(link, struct pair, hot));
    return list_is_empty(&pairs.hot);
}

static void *refuse_frame(struct link *link UNUSED, size_t length UNUSED)
{
    return NULL;
}

/* Rings may have filled the socket, so the goodbye is in shared memory, and the socket only ends. */
static void say_goodbye(struct link *link)
{
    static const struct transport closing = {
        .frame_size = link_socket_frame_size, .reserve = refuse_frame, .watch_room = link_await_wakeup};
    struct pair *pair = CONTAINER_OF(link->shm.segment, struct pair, segment);
    atomic_store(&pair->segment.own->has_left, true);
    shutdown(pair->segment.socket, SHUT_WR);
    link->transport = &closing;
    link->shm.queue = NULL;
}

static void destroy(struct pair *pair)
{
    events_remove(&foreground, &pair->rings);
    events_remove(&background, &pair->hangup);
    close(pair->segment.socket);
    list_remove(&pair->all);
    list_remove(&pair->hot);
    transports.sockets--;
    pair->link->shm = (struct shm_link){0};
    link_set_unconnected(pair->link);
    pair_free(pair);
}

static bool on_hangup(struct watch *watch, uint32_t events UNUSED)
{
    struct pair *pair = CONTAINER_OF(watch, struct pair, hangup);
    struct link *link = pair->link;
    bool is_orderly = atomic_load(&pair->segment.queues[!pair->segment.own_member].has_left);
    say_goodbye(link);
    while (shm_poll(&pair->segment))
        continue;
    destroy(pair);
    if (is_orderly)
        transports.client->closed(link->peer);
    else
        link_give_up(link, duplicate_text("on this host " ENDED_ABRUPTLY));
    return true;
}

static bool on_rings(struct watch *watch, uint32_t events)
{
    struct pair *pair = CONTAINER_OF(watch, struct pair, rings);
    char rings[64];
    ssize_t got = recv(watch->descriptor, rings, sizeof rings, 0);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        return on_hangup(&pair->hangup, events);
    warm(pair);
    return true;
}

void pair_adopt(struct pair *pair, struct link *link, int socket)
{
    pairs.transport = shm_transport;
    pairs.transport.hang_up = say_goodbye;
    pair->link = link;
    pair->peers[0] = pair->peers[1] = link->peer;
    pair->segment.socket = socket;
    pair->rings = (struct watch){socket, on_rings};
    pair->hangup = (struct watch){socket, on_hangup};
    events_add(&foreground, &pair->rings, EPOLLIN);
    events_add(&background, &pair->hangup, EPOLLRDHUP);
    list_append(&pairs.all, &pair->all);
    list_init(&pair->hot);
    warm(pair);
    transports.sockets++;
    shm_link_open(link, &pair->segment, !pair->segment.own_member);
    link->transport = &pairs.transport;
    /* A thread that sleeps has not asked this pair to ring. */
    shm_wake_self();
}

void pairs_stop(void)
{
    LIST_FOR_EACH(link, &pairs.all) {
        struct pair *pair = CONTAINER_OF(link, struct pair, all);
        say_goodbye(pair->link);
        destroy(pair);
    }
}
