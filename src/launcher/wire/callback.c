/* Channels over TCP, where the remote command carries no streams. At each end a pump, a pair of processes, carries the
 * bytes of two pipes in an encrypted control stream. Any user can read a command line, so the address and the key for a
 * call back are in a ticket: a private file in the home folder. Slurm's tasks are called instead. Slurm does not
 * encrypt their standard streams, so only public keys go there. */
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/words.h"
#include "launcher/plan/own_names.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/remote.h"
#include "net/rpc_server.h"
#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COMMAND_CHECK_MS = 50, COPY_BYTES = 64 << 10 };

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

/* The scheduler's command may pass on no environment, so the job's setting comes along. */
static void pass_ticket(struct serial *serial, void *address)
{
    pass_rpc_address(serial, address);
    pass_int(serial, &settings.encrypt, ENCRYPT_TRUE, ENCRYPT_REQUIRED);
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

struct key_pair step_keys;

static struct control_stream caller = {.socket = -1};
static bool caller_wants_relay;

/* The bytes after its one message are the channel's. A relay of a step gets the keys to call further tasks with. */
static void take_caller(struct rpc_client *client, void **state UNUSED, const struct control_message *message)
{
    caller_wants_relay = message->length == sizeof step_keys;
    if (caller_wants_relay)
        memcpy(&step_keys, message->bytes, sizeof step_keys);
    caller = rpc_client_detach(client);
}

/* Exits if `command` ends first or, with none, standard input. */
static struct control_stream await_call(int listener, const uint8_t *key, pid_t command)
{
    struct rpc_server server = {.listener = listener, .key = key, .client_limit = 1, .on_message = take_caller};
    rpc_server_open(&server);
    while (caller.socket < 0) {
        if (command)
            exit_with(command, WNOHANG);
        else if (poll(&(struct pollfd){STDIN_FILENO, .events = POLLIN}, 1, 0) > 0)
            _exit(EXIT_SUCCESS);
        rpc_server_turn(&server, clock_nanoseconds() + (int64_t)COMMAND_CHECK_MS * MILLISECOND);
    }
    rpc_server_close(&server);
    control_allow_backlog(caller.socket);
    return caller;
}

/* False if the peer has fallen silent. */
static bool await_bytes(int from)
{
    while (poll(&(struct pollfd){from, .events = POLLIN}, 1, SILENCE_CHECK_MS) == 0)
        if (uplink_is_silent(from))
            return false;
    return true;
}

static char pumped[COPY_BYTES];

static void pump_out(struct control_stream peer)
{
    ssize_t count;
    while ((count = read(STDIN_FILENO, pumped, sizeof pumped)) > 0 && control_send_bytes(peer, pumped, (size_t)count))
        continue;
}

/* What nobody reads any more is dropped: hanging up could lose the last bytes that go the other way. */
static void pump_in(struct control_stream peer)
{
    while (await_bytes(peer.socket)) {
        size_t count = control_read_bytes(peer, pumped, sizeof pumped);
        if (!count && errno != EAGAIN)
            return;
        for (ssize_t done = 0, step = 0; step >= 0 && (size_t)done < count; done += step)
            step = write(STDOUT_FILENO, pumped + done, count - (size_t)done);
    }
}

/* Joins the standard streams, which are pipes, to the peer. Returns when that has hung up. */
static void join_streams(struct control_stream peer)
{
    (void)signal(SIGPIPE, SIG_IGN);
    if (or_die(fork(), "start a process") == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(STDOUT_FILENO);
        pump_out(peer);
        _exit(shutdown(peer.socket, SHUT_WR) != 0);
    }
    close(STDIN_FILENO);
    pump_in(peer);
    close(STDOUT_FILENO);
}

/* Returns in a child, whose standard streams lead to the peer. The pump stays above it, since an agent ends all
 * processes below it, and leaves it to the child to act on signals. */
static void become_streams(struct control_stream peer)
{
    int in[2], out[2];
    or_die(pipe2(in, O_CLOEXEC), "make a pipe");
    or_die(pipe2(out, O_CLOEXEC), "make a pipe");
    pid_t child = or_die(fork(), "start a process");
    dup2(child ? out[0] : in[0], STDIN_FILENO);
    dup2(child ? in[1] : out[1], STDOUT_FILENO);
    for (int i = 0; i < 2; i++) {
        close(in[i]);
        close(out[i]);
    }
    if (child == 0) {
        control_close(&peer);
        return;
    }
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    join_streams(peer);
    exit_with(child, 0);
    _exit(EXIT_FAILURE);
}

/* Fails as control_dial does. */
static struct control_stream call(const char *host, const char *port, const uint8_t *key, bool wants_relay)
{
    struct control_stream peer = control_dial(host, port, key);
    struct control_message first = {CONTROL_JOIN, .bytes = (char *)&step_keys,
                                    .length = wants_relay ? sizeof step_keys : 0};
    if (peer.socket < 0 || !control_send(peer, first))
        return control_plain(-1);
    control_allow_backlog(peer.socket);
    return peer;
}

void callback_serve(char **command)
{
    settings_load();
    struct rpc_address ticket = {0};
    char *path = path_in_home(".tutti-ticket-XXXXXX");
    int file = mkostemp(path, O_CLOEXEC);
    int hold = file < 0 ? -1 : remove_later(path);
    int listener = or_die(rpc_server_listen_anywhere(&ticket, 0, 0), "listen for an agent");
    struct blob blob = serialize(pass_ticket, &ticket);
    if (file < 0 || write(file, blob.bytes, blob.length) != (ssize_t)blob.length || close(file) != 0)
        die("cannot write %s: %s", path, reason_of(errno));

    free(blob.bytes);
    pid_t pid = start_command(command, basename(path));
    struct control_stream peer = await_call(listener, ticket.key, pid);
    close(hold);
    join_streams(peer);
    exit_with(pid, 0);
    _exit(EXIT_FAILURE);
}

void callback_call(const char *ticket_name)
{
    struct rpc_address ticket = {0};
    char bytes[2 * sizeof ticket];
    char *path = path_in_home(ticket_name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || !deserialize(pass_ticket, &ticket, bytes, (size_t)max64(read(file, bytes, sizeof bytes), 0)))
        die("cannot read %s, which mpiexec has written; the job's hosts must share the home folder", path);
    close(file);
    free(path);

    struct control_stream peer = call(ticket.host, ticket.port, ticket.key, false);
    if (peer.socket < 0)
        die("cannot call mpiexec on %s at port %s: %s", ticket.host, ticket.port, control_reason(errno));
    become_streams(peer);
}

static void read_step_key(void *key, size_t length)
{
    if (read(STDIN_FILENO, key, length) != (ssize_t)length)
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
    struct key_pair own;
    uint8_t of_step[PUBLIC_KEY_BYTES], key[KEY_BYTES];
    read_step_key(of_step, sizeof of_step);
    key_pair_draw(&own);
    if (!key_pair_agree(&own, of_step, NULL, key))
        die("the key that has come on standard input is not from mpiexec");
    settings_load();
    char address[HOST_NAME_BYTES], digits[2 * PUBLIC_KEY_BYTES + 1];
    process_host_name(address);
    find_own_address(address);
    uint16_t port;
    int listener = socket_listen_anywhere(settings.ports.first, settings.ports.last, 0, &port);
    or_die(listener, settings.ports.first ? "listen on one of the setting ports" : "listen for mpiexec");
    sodium_bin2hex(digits, sizeof digits, own.public_key, sizeof own.public_key);
    dprintf(STDOUT_FILENO, TASK_MARK "%s %s %d %s\n", getenv(SLURM_OWN_NAME), address, port, digits);
    become_streams(await_call(listener, key, 0));
    return caller_wants_relay;
}

void callback_dial(const char *option, const char *address, const char *port, const char *public_key)
{
    sigset_t termination = SIGNAL_SET(SIGTERM); /* see remote_outlast_cancellation */
    sigprocmask(SIG_BLOCK, &termination, NULL);
    read_step_key(&step_keys, sizeof step_keys);
    settings_load();
    uint8_t of_task[PUBLIC_KEY_BYTES] = {0}, key[KEY_BYTES];
    if (sodium_hex2bin(of_task, sizeof of_task, public_key, strlen(public_key), NULL, NULL, NULL) != 0 ||
        !key_pair_agree(&step_keys, of_task, NULL, key))
        die("its task has printed '%s' in place of a public key", public_key);
    struct control_stream peer = call(address, port, key, strcmp(option, RELAY_OPTION) == 0);
    if (peer.socket < 0) {
        dprintf(STDERR_FILENO, "cannot connect to its task at %s port %s: %s", address, port, control_reason(errno));
        _exit(EXIT_FAILURE);
    }
    join_streams(peer);
    _exit(EXIT_SUCCESS);
}
