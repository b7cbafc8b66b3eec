/* The one connection of a process to its server, made on first use. */
#include "names/server_client.h"

#include "base/clock.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "net/control_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <pthread.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { URI_BYTES = 1024 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct control_stream connection = {.socket = -1};
static uint8_t key[KEY_BYTES];
static _Thread_local char problem[SERVER_PROBLEM_BYTES];

static PRINTF_LIKE(1) bool set_problem(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    return false;
}

static bool read_uri(char uri[static URI_BYTES])
{
    (void)snprintf(uri, URI_BYTES, "%s", settings.server);
    if (strncasecmp(uri, "file:", strlen("file:")) != 0)
        return true;
    const char *path = settings.server + strlen("file:");
    FILE *file = fopen(path, "re");
    if (!file)
        return set_problem("cannot read the server's address from %s: %s", path, reason_of(errno));
    uri[fread(uri, 1, URI_BYTES - 1, file)] = '\0';
    (void)fclose(file);
    return true;
}

static bool parse_uri(char *uri, char **hosts, char **port)
{
    char *start = strcasestr(uri, SERVER_SCHEME), *at = start ? strchr(start, '@') : NULL;
    char *colon = at ? strrchr(at, ':') : NULL;
    const char *digits = start ? start + strlen(SERVER_SCHEME) : NULL;
    int64_t number;
    if (!colon || colon == at + 1 || at - digits != (ptrdiff_t)2 * KEY_BYTES ||
        sodium_hex2bin(key, sizeof key, digits, (size_t)(at - digits), NULL, NULL, NULL) != 0 ||
        !text_to_integer(*port = text_trim(colon + 1), 1, UINT16_MAX, &number))
        return set_problem("the setting server must be what `tutti server` reports, " SERVER_SCHEME
                           "KEY@HOST:PORT, or file:PATH of a file that holds that");
    *colon = '\0';
    *hosts = at + 1;
    return true;
}

/* Takes a list with commas between its hosts. */
static void put_own_hosts_last(char *hosts)
{
    struct ifaddrs *interfaces;
    if (!strchr(hosts, ',') || getifaddrs(&interfaces) != 0)
        return;
    char sorted[URI_BYTES], *end = sorted;
    for (int own = 0; own < 2; own++) {
        char copy[URI_BYTES], *rest = memcpy(copy, hosts, strlen(hosts) + 1);
        for (const char *host; (host = strsep(&rest, ","));)
            if (address_is_own(interfaces, host) == own)
                end = stpcpy(stpcpy(end, host), ",");
    }
    memcpy(hosts, sorted, strlen(hosts));
    freeifaddrs(interfaces);
}

static bool dial(void)
{
    char uri[URI_BYTES], *hosts = NULL, *port = NULL;
    if (!read_uri(uri) || !parse_uri(uri, &hosts, &port))
        return false;
    put_own_hosts_last(hosts);
    for (bool explained = false; hosts && connection.socket < 0;) {
        const char *host = strsep(&hosts, ",");
        connection = control_dial(host, port, key);
        if (connection.socket < 0 && errno == EUSERS)
            return set_problem(
                "the server at %s port %s has all the connections that it can take; its ulimit -n may be "
                "too low",
                host, port);
        if (connection.socket < 0 && errno == EKEYREJECTED)
            return set_problem("the server at %s port %s has another key; each start of it makes a new address", host,
                               port);
        if (connection.socket < 0 && errno == EPROTO && !explained)
            set_problem(
                "what answers at %s port %s is no `tutti server`, or one of another version; start this version's",
                host, port);
        else if (connection.socket < 0 && !explained)
            set_problem("cannot reach the server at %s port %s: %s", host, port,
                        errno == ENXIO ? "the host is unknown" : control_reason(errno));
        explained = true;
    }
    return connection.socket >= 0;
}

/* A forked child must not keep the names alive. It frees nothing, since another thread may have been freeing it. */
static void hang_up(void)
{
    if (connection.socket >= 0)
        close(connection.socket);
    connection.socket = -1;
}

static void hang_up_in_children(void)
{
    pthread_atfork(NULL, NULL, hang_up);
}

static bool exchange(enum name_verb verb, const char *name, const char *value, struct control_buffer *answer)
{
    if (connection.socket < 0 && !dial())
        return false;
    char bytes[2 * NAME_BYTES];
    if (control_send(connection, name_request(verb, name, value, bytes)) &&
        control_receive(connection, answer, clock_nanoseconds() + CONTROL_TIMEOUT_SECONDS * SECOND))
        return (unsigned)answer->message.value < NAME_FAILED ||
               set_problem("the server refuses: %s", answer->message.bytes);
    set_problem("%s: %s",
                errno == EBADMSG ? "the connection to the server has ended" : "the server has gone, or is stopped",
                control_reason(errno));
    control_close(&connection);
    return false;
}

enum name_result server_ask(enum name_verb verb, const char *name, char value[static NAME_BYTES])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hang_up_in_children);
    struct control_buffer answer = {0};
    pthread_mutex_lock(&mutex);
    enum name_result result =
        exchange(verb, name, value, &answer) ? (enum name_result)answer.message.value : NAME_FAILED;
    pthread_mutex_unlock(&mutex);
    if (verb == NAME_LOOKUP && result == NAME_OK)
        (void)snprintf(value, NAME_BYTES, "%.*s", NAME_BYTES - 1, answer.message.bytes);
    return result;
}

bool server_is_set(void)
{
    return *settings.server;
}

void server_disconnect(void)
{
    pthread_mutex_lock(&mutex);
    control_close(&connection);
    pthread_mutex_unlock(&mutex);
}

const char *server_problem(void)
{
    return problem;
}

const unsigned char *server_key(void)
{
    return key;
}

int server_socket(void)
{
    return connection.socket;
}
