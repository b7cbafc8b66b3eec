/* `tutti server`: serves a store of names over TCP, and reports its address. */
#include "cli/commands.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/random.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "names/name_store.h"
#include "names/server_client.h"
#include "net/rpc_server.h"
#include "net/socket.h"
#include "transport/core/card.h"

#include <errno.h>
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CLIENTS_LIMIT = 16384, OTHER_DESCRIPTORS = 2 * ACCEPTOR_QUEUE_LIMIT + 32 };
enum { NAMES_LIMIT = 65536 }; /* at most about 130 MiB */

static const char usage[] = "Usage: tutti server [--report-uri FILE] [--address HOST] [--port N]\n\n"
                            "  --report-uri FILE  write the address and key there (default: -, standard output)\n"
                            "  --address HOST     listen only there, and report that name (default: everywhere)\n"
                            "  --port N           listen on that port (default: one of the setting ports)";

static struct name_store store = {.limit = NAMES_LIMIT};

static void on_request(struct rpc_client *client, void **published, const struct control_message *request)
{
    if (!*published)
        list_init(*published = allocate(1, sizeof(struct list)));
    rpc_client_send(client, name_store_answer(&store, *published, request));
}

static void on_disconnect(void *published)
{
    name_store_forget(&store, published);
    free(published);
}

/* The caller frees them. Sets the wildcard address that covers them all. */
static char *own_addresses(union socket_address *wildcard)
{
    struct card card;
    card_list_addresses(&card);
    if (!card.address_count)
        die("this host has no network interface that is up");
    char *list = allocate(CARD_ADDRESSES, INET6_ADDRSTRLEN), *end = list;
    wildcard->any.sa_family = AF_INET;
    for (int i = 0; i < card.address_count; i++) {
        card_address_text(&card.addresses[i], end);
        end = strchr(end, '\0');
        *end++ = i + 1 < card.address_count ? ',' : '\0';
        if (!IN6_IS_ADDR_V4MAPPED(&card.addresses[i]))
            wildcard->any.sa_family = AF_INET6;
    }
    return list;
}

static char *given_address(const char *host, union socket_address *address)
{
    struct addrinfo *found;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        die("cannot find the address of '%s': %s", host, gai_strerror(error));
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return duplicate_text(host);
}

/* The file appears whole, and nobody else can read it at any time. */
static void write_uri(const char *path, const char *uri)
{
    struct stat old;
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        die("%s is not a plain file; for standard output use --report-uri -", path);
    char *draft = format_text("%s.XXXXXX", path);
    int file = mkstemp(draft);
    if (file < 0 || dprintf(file, "%s\n", uri) < 0 || close(file) != 0 || rename(draft, path) != 0) {
        int error = errno;
        if (file >= 0)
            unlink(draft);
        die("cannot write the server's address to %s: %s", path, reason_of(error));
    }
    free(draft);
}

static int open_and_report(const char *host, const char *path, const uint8_t *key)
{
    union socket_address address = {.v6 = {0}};
    char *hosts = host ? given_address(host, &address) : own_addresses(&address), digits[2 * KEY_BYTES + 1];
    int listener = socket_listen(&address.any, sizeof address.v6, settings.ports.first, settings.ports.last, 0);
    if (listener < 0)
        die("cannot listen at %s port %d: %s", hosts, settings.ports.last, reason_of(errno));
    sodium_bin2hex(digits, sizeof digits, key, KEY_BYTES);
    char *uri = format_text(SERVER_SCHEME "%s@%s:%d", digits, hosts, ntohs(address.v4.sin_port));
    if (strcmp(path, "-") != 0)
        write_uri(path, uri);
    else if (dprintf(STDOUT_FILENO, "%s\n", uri) < 0)
        die("cannot print the server's address: %s", reason_of(errno));
    free(uri);
    free(hosts);
    return listener;
}

int server_run(char **arguments)
{
    static const struct option options[] = {{"report-uri", required_argument, NULL, 'r'},
                                            {"address", required_argument, NULL, 'a'},
                                            {"port", required_argument, NULL, 'p'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    settings_load();
    const char *path = "-", *host = NULL;
    int count = 1; /* with the word "server" */
    while (arguments[count - 1])
        count++;
    opterr = 0;
    for (int letter; (letter = getopt_long_only(count, arguments - 1, "-r:h", options, NULL)) != -1;) {
        int64_t port;
        if (letter == 'h')
            return puts(usage) < 0;
        if (letter == 'r' && optarg)
            path = optarg;
        else if (letter == 'a')
            host = optarg;
        else if (letter == 'p' && text_to_integer(optarg, 0, UINT16_MAX, &port))
            settings.ports = (struct port_range){(int)port, (int)port};
        else
            die("the server cannot take '%s'; `tutti server --help` lists its options", arguments[optind - 2]);
    }
    int room = process_allow_descriptors(CLIENTS_LIMIT + OTHER_DESCRIPTORS) - OTHER_DESCRIPTORS;
    if (room < 1)
        die("the server needs more than %d descriptors; raise ulimit -n", OTHER_DESCRIPTORS);
    uint8_t key[KEY_BYTES];
    random_fill(key, sizeof key);
    struct rpc_server server = {.listener = open_and_report(host, path, key),
                                .key = key,
                                .client_limit = room,
                                .on_message = on_request,
                                .on_disconnect = on_disconnect};
    rpc_server_open(&server);
    for (;;)
        rpc_server_turn(&server, INT64_MAX);
}
