/* The listening end of streams of notes. */
#include "net/switchboard.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/reason.h"
#include "job/link.h"
#include "net/local_socket.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

struct guest {
    struct list link;
    struct switchboard *board;
    int socket;
    enum { AWAITS_HELLO, AWAITS_PROOF, PROVED } stage;
    bool wants_verdict;
    struct note_hello hello;
    struct challenge challenge;
    void *state;
    char *output;
    size_t output_bytes, input_bytes;
    struct note input;
};

static void watch(const struct switchboard *board, int operation, int socket, uint32_t events, struct guest *guest)
{
    if (epoll_ctl(board->events, operation, socket, &(struct epoll_event){events, {.ptr = guest}}) != 0)
        die("cannot watch a socket: %s", reason_of(errno));
}

void switchboard_open(struct switchboard *board)
{
    list_init(&board->proved);
    list_init(&board->unproved);
    board->events = epoll_create1(EPOLL_CLOEXEC);
    if (board->events < 0)
        die("cannot watch sockets: %s", reason_of(errno));
    if (board->listener >= 0)
        watch(board, EPOLL_CTL_ADD, board->listener, EPOLLIN, NULL);
}

static struct guest *add_guest(struct switchboard *board, int socket)
{
    struct guest *guest = allocate_zeroed(1, sizeof *guest);
    guest->board = board;
    guest->socket = socket;
    list_append(&board->unproved, &guest->link);
    board->unproved_count++;
    watch(board, EPOLL_CTL_ADD, socket, EPOLLIN, guest);
    return guest;
}

static void trust(struct guest *guest)
{
    guest->stage = PROVED;
    list_remove(&guest->link);
    list_append(&guest->board->proved, &guest->link);
    guest->board->unproved_count--;
    guest->board->proved_count++;
}

struct guest *switchboard_admit(struct switchboard *board, int socket, void *state)
{
    struct guest *guest = add_guest(board, socket);
    guest->state = state;
    trust(guest);
    return guest;
}

static void drop(struct guest *guest)
{
    struct switchboard *board = guest->board;
    --*(guest->stage == PROVED ? &board->proved_count : &board->unproved_count);
    list_remove(&guest->link);
    watch(board, EPOLL_CTL_DEL, guest->socket, 0, NULL); /* A forked child may hold a copy of it. */
    close(guest->socket);
    free(guest->output);
    free(guest);
}

static void drop_all(struct list *guests)
{
    LIST_FOR_EACH(link, guests)
        drop(CONTAINER_OF(link, struct guest, link));
}

void switchboard_stop_listening(struct switchboard *board)
{
    if (board->listener < 0)
        return;
    watch(board, EPOLL_CTL_DEL, board->listener, 0, NULL);
    close(board->listener);
    board->listener = -1;
    drop_all(&board->unproved);
    LIST_FOR_EACH(link, &board->proved)
        if (!CONTAINER_OF(link, struct guest, link)->state)
            guest_dismiss(CONTAINER_OF(link, struct guest, link));
}

void switchboard_close(struct switchboard *board)
{
    switchboard_stop_listening(board);
    drop_all(&board->proved);
    close(board->events);
}

int guest_socket(const struct guest *guest)
{
    return guest->socket;
}

void guest_dismiss(struct guest *guest)
{
    shutdown(guest->socket, SHUT_RDWR);
}

/* What a broken connection refuses counts as sent: reading finds its end. */
static size_t send_some(const struct guest *guest, const void *bytes, size_t length)
{
    ssize_t count = send(guest->socket, bytes, length, MSG_NOSIGNAL | MSG_DONTWAIT);
    return count >= 0 ? (size_t)count : errno == EAGAIN ? 0 : length;
}

void guest_send(struct guest *guest, int kind, int value, const void *bytes, size_t length)
{
    struct note note;
    size_t total = note_fill(&note, kind, value, bytes, length);
    size_t rest = total - (guest->output_bytes ? 0 : send_some(guest, &note, total));
    if (rest == 0)
        return;
    if (guest->output_bytes + rest > SWITCHBOARD_OUTPUT_LIMIT) {
        guest_dismiss(guest);
        return;
    }
    guest->output = reallocate(guest->output, guest->output_bytes + rest, 1);
    memcpy(guest->output + guest->output_bytes, (char *)&note + total - rest, rest);
    guest->output_bytes += rest;
    watch(guest->board, EPOLL_CTL_MOD, guest->socket, EPOLLIN | EPOLLOUT, guest);
}

static void flush(struct guest *guest)
{
    size_t sent = send_some(guest, guest->output, guest->output_bytes);
    memmove(guest->output, guest->output + sent, guest->output_bytes -= sent);
    if (guest->output_bytes == 0)
        watch(guest->board, EPOLL_CTL_MOD, guest->socket, EPOLLIN, guest);
}

static bool shake_hands(struct guest *guest, const struct note *note)
{
    struct exchange_so_far exchange = {guest->board->key, &guest->hello, sizeof guest->hello, guest->challenge.nonce};
    if (guest->stage == AWAITS_PROOF) {
        if (note->length != PROOF_BYTES || !proof_holds(exchange, BY_DIALER, (const uint8_t *)note->bytes))
            return false;
        bool has_room = guest->board->proved_count < guest->board->guest_limit;
        if (guest->wants_verdict)
            guest_send(guest, NOTE_HANDSHAKE, has_room, NULL, 0);
        if (has_room)
            trust(guest);
        return has_room;
    }
    if (note->length != sizeof guest->hello || strcmp(note->bytes, NOTE_PROTOCOL) != 0) {
        guest_send(guest, NOTE_HANDSHAKE, 0, NULL, 0); /* Another version reads this as a protocol error. */
        return false;
    }
    memcpy(&guest->hello, note->bytes, sizeof guest->hello);
    random_fill(guest->challenge.nonce, NONCE_BYTES);
    proof_make(exchange, BY_LISTENER, guest->challenge.proof);
    guest->wants_verdict = note->value == NOTE_WITH_VERDICT;
    guest_send(guest, NOTE_HANDSHAKE, NOTE_WITH_VERDICT, &guest->challenge, sizeof guest->challenge);
    guest->stage = AWAITS_PROOF;
    return true;
}

/* Reads at most one note. False if the guest must go. */
static bool hear(struct guest *guest)
{
    struct note *note = &guest->input;
    for (;;) {
        uint32_t length = guest->input_bytes < NOTE_HEADER_BYTES ? 0 : note->length;
        if (length > NOTE_BYTES_LIMIT)
            return false;
        size_t missing = NOTE_HEADER_BYTES + length - guest->input_bytes;
        if (missing == 0)
            break;
        ssize_t count = recv(guest->socket, (char *)note + guest->input_bytes, missing, MSG_DONTWAIT);
        if (count <= 0)
            return count < 0 && errno == EAGAIN;
        guest->input_bytes += (size_t)count;
    }
    guest->input_bytes = 0;
    note->bytes[note->length] = '\0';
    if (guest->stage != PROVED)
        return shake_hands(guest, note);
    guest->board->heard(guest, &guest->state, note);
    return true;
}

static void answer_call(struct switchboard *board)
{
    int socket = board->key ? accept4(board->listener, NULL, NULL, SOCK_CLOEXEC) : local_accept(board->listener, 0);
    bool lacks_descriptors = socket < 0 && (errno == EMFILE || errno == ENFILE);
    if (lacks_descriptors && board->unproved_count == 0)
        die("cannot take more than %d connections: %s", board->proved_count, reason_of(errno));
    if (lacks_descriptors || board->unproved_count >= SWITCHBOARD_UNPROVED_LIMIT)
        drop(CONTAINER_OF(board->unproved.next, struct guest, link));
    if (socket >= 0 && board->key) {
        note_tune(socket);
        add_guest(board, socket);
    } else if (socket >= 0) {
        switchboard_admit(board, socket, NULL);
    }
}

/* One event at a time, so none can name a guest that has gone. The kernel hands them out in turns. */
void switchboard_turn(struct switchboard *board, int64_t deadline)
{
    struct epoll_event event;
    int64_t left = max64(0, deadline - clock_nanoseconds()) / MILLISECOND + 1;
    if (epoll_wait(board->events, &event, 1, (int)min64(left, INT_MAX)) != 1)
        return;
    struct guest *guest = event.data.ptr;
    if (!guest) {
        answer_call(board);
        return;
    }
    if (event.events & EPOLLOUT)
        flush(guest);
    if (hear(guest))
        return;
    void *state = guest->state;
    drop(guest);
    if (state)
        board->parted(state);
}

int switchboard_listen(struct sockaddr *address, socklen_t length, int first_port, int last_port)
{
    for (int port = first_port;; port++) {
        int listener = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (listener < 0)
            return -1;
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        /* Both families have it in the same place. */
        memcpy((char *)address + offsetof(struct sockaddr_in, sin_port), &(in_port_t){htons((uint16_t)port)}, 2);
        if (bind(listener, address, length) == 0 && listen(listener, SOMAXCONN) == 0 &&
            getsockname(listener, address, &length) == 0)
            return listener;
        int error = errno;
        close(listener);
        errno = error;
        if (error != EADDRINUSE || port >= last_port)
            return -1;
    }
}

int switchboard_open_post(struct post *post, int first_port, int last_port)
{
    static const sa_family_t families[] = {AF_INET6, AF_INET};
    random_fill(post->key, sizeof post->key);
    job_host_name(post->host);
    int listener = -1;
    for (size_t i = 0; i < COUNT_OF(families) && listener < 0; i++) {
        struct sockaddr_in6 any = {.sin6_family = families[i]};
        listener = switchboard_listen((struct sockaddr *)&any, sizeof any, first_port, last_port);
        if (listener >= 0)
            (void)snprintf(post->port, sizeof post->port, "%d", ntohs(any.sin6_port));
    }
    return listener;
}
