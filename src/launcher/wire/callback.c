/* Channels over TCP, where the remote command carries no streams. Any user can read a command line, so the address and
 * the key for a call back are in a ticket: a private file in the home folder. Slurm's tasks are called instead, with a
 * key that comes on their standard input. */
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/words.h"
#include "launcher/plan/own_names.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"
#include "net/rpc_server.h"
#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COMMAND_CHECK_MS = 50, COPY_BYTES = 64 << 10 };
/* A peer is lost after as long as keepalive takes, and more retransmissions in a row than a lossy link causes. */
enum { SILENCE_MS = 20000, SILENCE_CHECK_MS = 2000, RETRANSMISSIONS = 4 };

/* A job's script may have changed HOME. */
static char *path_in_home(const char *name)
{
    const struct passwd *user = getpwuid(getuid());
    if (!user)
        die("user %u has no home folder", getuid());
    return format_text("%s/%s", user->pw_dir, name);
}

/* The file goes when the returned descriptor is closed, even if this process group is killed. */
static int remove_later(const char *path)
{
    int ends[2];
    or_die(pipe2(ends, O_CLOEXEC), "make a pipe");
    pid_t remover = or_die(fork(), "start a process");
    if (remover == 0) {
        close(ends[1]);
        close(STDOUT_FILENO);
        char nothing;
        _exit(read(ends[0], &nothing, 1) != 0 || unlink(path) != 0);
    }
    setpgid(remover, remover);
    close(ends[0]);
    return ends[1];
}

static pid_t start_command(char **command, char *ticket_name)
{
    pid_t pid = or_die(fork(), "start the remote command");
    if (pid)
        return pid;
    struct words words = words_copy(command);
    words_add(&words, ticket_name);
    dup2(or_die(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"), STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    remote_execute(words.items);
}

/* Exits with the status of the command, if that has ended. */
static void exit_with(pid_t command, int wait_options)
{
    int status;
    if (waitpid(command, &status, wait_options) == command)
        _exit(remote_status(status));
}

static int caller = -1;
static bool caller_wants_relay;

/* Its one message says that the bytes after it are the channel's. */
static void take_caller(struct rpc_client *client, void **state, const struct control_message *message)
{
    caller_wants_relay = message->value;
    caller = or_die(fcntl(rpc_client_socket(client), F_DUPFD_CLOEXEC, 0), "take an agent's call");
    *state = client; /* so that closing the server does not hang up on it */
}

/* Exits if `command` ends first or, with none, standard input. */
static int await_call(int listener, const uint8_t *key, pid_t command)
{
    struct rpc_server server = {.listener = listener, .key = key, .client_limit = 1, .on_message = take_caller};
    rpc_server_open(&server);
    while (caller < 0) {
        if (command)
            exit_with(command, WNOHANG);
        else if (poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, 0) > 0)
            _exit(EXIT_SUCCESS);
        rpc_server_turn(&server, clock_nanoseconds() + (int64_t)COMMAND_CHECK_MS * MILLISECOND);
    }
    rpc_server_close(&server);
    control_allow_backlog(caller);
    return caller;
}

/* False if `from` is a socket whose peer has fallen silent. Keepalive does not tell while bytes are under way. */
static bool await_bytes(int from)
{
    while (poll(&(struct pollfd){from, .events = POLLIN}, 1, SILENCE_CHECK_MS) == 0) {
        struct tcp_info state;
        if (getsockopt(from, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state}) == 0 &&
            state.tcpi_retransmits >= RETRANSMISSIONS && state.tcpi_last_ack_recv >= SILENCE_MS)
            return false;
    }
    return true;
}

static void copy(int from, int to)
{
    static char bytes[COPY_BYTES];
    for (ssize_t count; await_bytes(from) && (count = read(from, bytes, sizeof bytes)) > 0;)
        for (ssize_t done = 0, step; done < count; done += step)
            if ((step = write(to, bytes + done, (size_t)(count - done))) < 0)
                return;
}

/* Returns when the peer has hung up. */
static void join_streams(int peer)
{
    (void)signal(SIGPIPE, SIG_IGN);
    if (or_die(fork(), "start a process") == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(STDOUT_FILENO);
        copy(STDIN_FILENO, peer);
        _exit(shutdown(peer, SHUT_WR) != 0);
    }
    copy(peer, STDOUT_FILENO);
    close(STDOUT_FILENO);
}

static void become_streams(int peer)
{
    dup2(peer, STDIN_FILENO);
    dup2(peer, STDOUT_FILENO);
    close(peer);
}

/* Returns -1 with errno set, as control_dial does. */
static int call(const char *host, const char *port, const uint8_t *key, bool wants_relay)
{
    int peer = control_dial(host, port, key);
    if (peer < 0 || !control_send(peer, (struct control_message){CONTROL_JOIN, .value = wants_relay}))
        return -1;
    control_allow_backlog(peer);
    return peer;
}

void callback_serve(char **command)
{
    struct rpc_address ticket = {0};
    char *path = path_in_home(".tutti-ticket-XXXXXX");
    int file = mkostemp(path, O_CLOEXEC);
    int hold = file < 0 ? -1 : remove_later(path);
    int listener = or_die(rpc_server_listen_anywhere(&ticket, 0, 0), "listen for an agent");
    struct blob blob = serialize(pass_rpc_address, &ticket);
    if (file < 0 || write(file, blob.bytes, blob.length) != (ssize_t)blob.length || close(file) != 0)
        die("cannot write %s: %s", path, reason_of(errno));

    free(blob.bytes);
    pid_t pid = start_command(command, basename(path));
    int peer = await_call(listener, ticket.key, pid);
    close(hold);
    join_streams(peer);
    exit_with(pid, 0);
    _exit(EXIT_FAILURE);
}

void callback_call(const char *ticket_name)
{
    struct rpc_address ticket = {0};
    char bytes[sizeof ticket];
    char *path = path_in_home(ticket_name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || !deserialize(pass_rpc_address, &ticket, bytes, (size_t)max64(read(file, bytes, sizeof bytes), 0)))
        die("cannot read %s, which mpiexec has written; the job's hosts must share the home folder", path);
    close(file);
    free(path);

    int peer = call(ticket.host, ticket.port, ticket.key, false);
    if (peer < 0)
        die("cannot call mpiexec on %s at port %s: %s", ticket.host, ticket.port, control_dial_reason(errno));
    become_streams(peer);
}

uint8_t step_key[KEY_BYTES];

static void read_step_key(void)
{
    if (read(STDIN_FILENO, step_key, sizeof step_key) != sizeof step_key)
        die("only mpiexec starts the tasks of its step, and srun must pass standard input on to all");
}

/* The address from which Slurm itself connects to srun; a node's name need not resolve. On srun's own host that may be
 * a loopback address, and then `address` stays as it is. */
static void find_own_address(char address[static HOST_NAME_BYTES])
{
    struct addrinfo *srun, numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
    if (getaddrinfo(getenv("SLURM_LAUNCH_NODE_IPADDR"), "9", &numeric, &srun) != 0)
        return;
    struct sockaddr_storage own;
    socklen_t length = sizeof own;
    char text[HOST_NAME_BYTES];
    int route = socket(srun->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (connect(route, srun->ai_addr, srun->ai_addrlen) == 0 && getsockname(route, (void *)&own, &length) == 0 &&
        getnameinfo((void *)&own, length, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0 && !name_is_loopback(text))
        stpcpy(address, text);
    close(route);
    freeaddrinfo(srun);
}

bool callback_await_dial(void)
{
    read_step_key();
    settings_load();
    char address[HOST_NAME_BYTES];
    process_host_name(address);
    find_own_address(address);
    uint16_t port;
    int listener = socket_listen_anywhere(settings.ports.first, settings.ports.last, 0, &port);
    or_die(listener, settings.ports.first ? "listen on one of the setting ports" : "listen for mpiexec");
    dprintf(STDOUT_FILENO, TASK_MARK "%s %s %d\n", getenv(SLURM_OWN_NAME), address, port);
    become_streams(await_call(listener, step_key, 0));
    return caller_wants_relay;
}

void callback_dial(const char *option, const char *address, const char *port)
{
    sigset_t termination = SIGNAL_SET(SIGTERM); /* see remote_outlast_cancellation */
    sigprocmask(SIG_BLOCK, &termination, NULL);
    read_step_key();
    int peer = call(address, port, step_key, strcmp(option, RELAY_OPTION) == 0);
    if (peer < 0) {
        dprintf(STDERR_FILENO, "cannot connect to its task at %s port %s: %s", address, port,
                control_dial_reason(errno));
        _exit(EXIT_FAILURE);
    }
    fcntl(peer, F_SETFL, 0);
    join_streams(peer);
    _exit(EXIT_SUCCESS);
}
