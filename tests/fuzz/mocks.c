/* The stand-ins that all targets share. */
#include "fuzz/mocks.h"

#include "base/diagnostic.h"
#include "base/process.h"
#include "base/random.h"
#include "dynamic/blocking.h"
#include "net/control_socket.h"
#include "net/local_socket.h"
#include "net/rpc_server.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <unistd.h>

struct mocks mocks;
static bool calls_itself;

/* Not through MOCK, as the build for coverage wraps it too. */
void _exit(int status)
{
    if (input_is_running)
        end_input();
    _Exit(status);
}

MOCK(connect);
int __wrap_connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    if (calls_itself)
        return __real_connect(socket, address, length);
    errno = ECONNREFUSED;
    if (!mocks.connection)
        return -1;
    fcntl(mocks.connection, F_SETFL, fcntl(socket, F_GETFL));
    dup2(mocks.connection, socket);
    close(mocks.connection);
    mocks.connection = 0;
    return 0;
}

MOCK(getaddrinfo);
int __wrap_getaddrinfo(const char *host UNUSED, const char *port UNUSED, const struct addrinfo *hints UNUSED,
                       struct addrinfo **found)
{
    return __real_getaddrinfo("127.0.0.1", "1", &(struct addrinfo){AI_NUMERICHOST, .ai_socktype = SOCK_STREAM}, found);
}

MOCK(posix_spawn);
int __wrap_posix_spawn(pid_t *pid UNUSED, const char *path UNUSED, const posix_spawn_file_actions_t *actions UNUSED,
                       const posix_spawnattr_t *attributes UNUSED, char *const words[] UNUSED,
                       char *const environment[] UNUSED)
{
    return EPERM;
}

MOCK(posix_spawnp);
int __wrap_posix_spawnp(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const words[], char *const environment[])
{
    return __wrap_posix_spawn(pid, path, actions, attributes, words, environment);
}

/* No process has this number. */
MOCK(fork);
pid_t __wrap_fork(void)
{
    return INT_MAX;
}

MOCK(kill);
int __wrap_kill(pid_t pid UNUSED, int signal UNUSED)
{
    return 0;
}

MOCK(usleep);
int __wrap_usleep(useconds_t microseconds UNUSED)
{
    return 0;
}

MOCK(blocking_run);
void __wrap_blocking_run(void (*work)(void *subject), void *subject)
{
    work(subject);
}

MOCK(process_start_thread);
pthread_t __wrap_process_start_thread(void *(*body)(void *), void *argument UNUSED, const char *name UNUSED)
{
    mocks.thread = body;
    return 0;
}

MOCK(random_fill);
void __wrap_random_fill(void *bytes, size_t length)
{
    if (mocks.fixes_chance)
        memset(bytes, FIXED_BYTE, length);
    else
        __real_random_fill(bytes, length);
}

/* The product's modes have an "e", and libFuzzer's have none. */
MOCK(fopen64);
FILE *__wrap_fopen64(const char *path, const char *mode)
{
    if (!strchr(mode, 'e'))
        return __real_fopen64(path, mode);
    struct bytes file = *path == '/' ? (struct bytes){0} : mocks.files[*path & 1];
    if (mocks.settings && strstr(path, "/etc/tutti.conf"))
        file = (struct bytes){(char *)mocks.settings, strlen(mocks.settings)};
    return file.length ? fmemopen(file.start, file.length, "r") : __real_fopen64("/dev/null", "re");
}

static bool is_readable(int descriptor)
{
    return poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 0) > 0;
}

MOCK(rpc_server_turn);
void __wrap_rpc_server_turn(struct rpc_server *board, int64_t deadline)
{
    if (is_readable(board->events.descriptor))
        __real_rpc_server_turn(board, deadline);
    else
        mocks.when_idle();
}

MOCK(event_base_dispatch);
int __wrap_event_base_dispatch(struct event_base *loop)
{
    while (event_base_loop(loop, EVLOOP_NONBLOCK) >= 0 && !event_base_got_break(loop))
        mocks.when_idle();
    return 0;
}

const struct key_pair *fixed_key_pair(void)
{
    static struct key_pair pair;
    bool fixed_chance = mocks.fixes_chance;
    mocks.fixes_chance = true;
    if (!*pair.secret)
        key_pair_draw(&pair);
    mocks.fixes_chance = fixed_chance;
    return &pair;
}

struct handshake fixed_handshake(const void *dialer_name, const void *listener_name)
{
    static uint8_t key[KEY_BYTES];
    struct handshake dialer, listener;
    memset(key, FIXED_BYTE, sizeof key);
    mocks.fixes_chance = true;
    handshake_start_dialer(&dialer, key, dialer_name, listener_name);
    if (dialer_name) { /* as between external peers */
        memcpy(dialer.hello.public_key, fixed_key_pair()->public_key, PUBLIC_KEY_BYTES);
        REQUIRE(key_pair_agree(fixed_key_pair(), dialer.hello.public_key, key, key));
    }
    handshake_start_listener(&listener, key, listener_name);
    REQUIRE(handshake_receive(&listener, dialer.output, dialer.output_bytes) == 0);
    REQUIRE(handshake_receive(&dialer, listener.output, listener.output_bytes) == 0);
    return dialer;
}

int socket_with(struct bytes bytes)
{
    static int ends[2] = {-1, -1};
    close(ends[1]);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    send_piece(ends[1], bytes);
    shutdown(ends[1], SHUT_WR);
    return ends[0];
}

int call_own_socket(const char *name, int type)
{
    calls_itself = true;
    int line = local_dial(name, type, 0);
    calls_itself = false;
    return line;
}

void send_piece(int socket, struct bytes piece)
{
    static char answer[1 << 16];
    while (recv(socket, answer, sizeof answer, MSG_DONTWAIT) > 0)
        continue;
    if (piece.length)
        send(socket, piece.start, piece.length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void put_object(pass_function *pass, const void *object)
{
    struct blob blob = serialize(pass, object);
    put(blob.bytes, blob.length);
    free(blob.bytes);
}

void put_message(struct control_message message)
{
    struct control_buffer buffer;
    put(buffer.wire, control_encode(message, &buffer));
}

void put_control(enum control_kind kind, int value, const void *bytes, size_t length)
{
    put_message((struct control_message){kind, .value = value, .bytes = bytes, .length = length});
}
