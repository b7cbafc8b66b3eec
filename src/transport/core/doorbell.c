/* Opening and ringing doorbells. */
#include "transport/core/doorbell.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/random.h"
#include "net/events.h"
#include "transport/core/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

enum { NAME_TRIES = 1000 };

static struct {
    struct watch watch, alarm; /* the second has no handler until it is first set */
    int ringer;                /* the socket from which this process rings others */
    struct doorbell_name name;
} doorbell;

static int datagram_socket(void)
{
    return or_die(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "open a socket to wake ranks with");
}

static bool silence(struct watch *watch, uint32_t events UNUSED)
{
    char ring;
    if (!transports.has_sleeper)
        recv(watch->descriptor, &ring, 1, 0);
    return false;
}

/* Any user can send to the socket, and a rank that is woken again and again never says that it is stuck. So the kernel
 * drops what lacks the key. A sandbox without such filters still has a doorbell that works. */
static void demand_key(void)
{
    random_fill(doorbell.name.key, sizeof doorbell.name.key);
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(doorbell.name.key[0]), 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(doorbell.name.key[1]), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, sizeof doorbell.name.key),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter;
    memset(&filter, 0, sizeof filter); /* valgrind looks at its padding too */
    filter.len = COUNT_OF(rules);
    filter.filter = rules;
    setsockopt(doorbell.watch.descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
}

static socklen_t address_of(const struct doorbell_name *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, name->bytes, sizeof name->bytes);
    return offsetof(struct sockaddr_un, sun_path) + sizeof name->bytes;
}

/* As the kernel's autobind does, which some sandboxes lack. */
static int bind_to_random_name(void)
{
    uint8_t bits[sizeof doorbell.name.bytes];
    random_fill(bits, sizeof bits);
    for (size_t i = 1; i < sizeof bits; i++)
        doorbell.name.bytes[i] = "0123456789abcdef"[bits[i] % 16];
    struct sockaddr_un address;
    socklen_t length = address_of(&doorbell.name, &address);
    return bind(doorbell.watch.descriptor, (struct sockaddr *)&address, length);
}

void doorbell_open(void)
{
    doorbell.watch = (struct watch){datagram_socket(), silence};
    doorbell.ringer = datagram_socket();
    demand_key();
    for (int tries = 1; bind_to_random_name() != 0; tries++)
        if (errno != EADDRINUSE || tries == NAME_TRIES)
            or_die(-1, "name this rank's doorbell");
    events_add(&foreground, &doorbell.watch, EPOLLIN);
}

static bool silence_alarm(struct watch *watch, uint32_t events UNUSED)
{
    if (!transports.has_sleeper)
        timerfd_settime(watch->descriptor, 0, &(struct itimerspec){0}, NULL);
    return false;
}

void doorbell_set_alarm(int64_t nanoseconds)
{
    if (!doorbell.alarm.ready) {
        int timer = or_die(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "create a timer");
        doorbell.alarm = (struct watch){timer, silence_alarm};
        events_add(&foreground, &doorbell.alarm, EPOLLIN);
    }
    struct itimerspec once = {.it_value = {nanoseconds / SECOND, nanoseconds % SECOND}};
    timerfd_settime(doorbell.alarm.descriptor, 0, &once, NULL);
}

void doorbell_close(void)
{
    if (doorbell.alarm.ready) {
        events_remove(&foreground, &doorbell.alarm);
        close(doorbell.alarm.descriptor);
        doorbell.alarm.ready = NULL;
    }
    events_remove(&foreground, &doorbell.watch);
    close(doorbell.ringer);
    close(doorbell.watch.descriptor);
}

struct doorbell_name doorbell_own_name(void)
{
    return doorbell.name;
}

/* False if a buffer was full. A doorbell whose owner has ended needs no ringing, whoever has its name now. */
static bool send_ring(const struct doorbell_name *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    if (sendto(doorbell.ringer, name->key, sizeof name->key, MSG_NOSIGNAL, (struct sockaddr *)&address, length) >= 0 ||
        errno == ECONNREFUSED || errno == EPIPE || errno == EPERM)
        return true;
    if (errno != EAGAIN)
        or_die(-1, "wake another rank");
    return false;
}

void doorbell_ring(const struct doorbell_name *name)
{
    if (send_ring(name))
        return;
    /* Rings that nobody has read yet count against the ringer's buffer. A new socket can only be refused by a doorbell
     * that is full, and so ringing already. */
    close(doorbell.ringer);
    doorbell.ringer = datagram_socket();
    send_ring(name);
}
