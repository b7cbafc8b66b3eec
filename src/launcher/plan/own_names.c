/* The names and addresses of this host. The interfaces and /etc/hosts are read once, however many hosts there are. */
#include "launcher/plan/own_names.h"

#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/process.h"
#include "job/job.h"
#include "net/socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <poll.h>
#include <search.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A miss only costs a login to this host, so the resolver gets the first few names, and less time than a login. */
enum { RESOLVER_NAMES = 16, RESOLVER_MS = 300 };

struct known_name {
    const char *name;
    bool is_own;
};

static void *known;
static struct ifaddrs *interfaces;
static char own[sizeof job.host];
static int names_left, milliseconds_left;

bool name_is_short_for(const char *name, const char *full)
{
    size_t length = strcspn(full, ".");
    return strlen(name) == length && strncasecmp(name, full, length) == 0;
}

bool name_is_loopback(const char *name)
{
    struct in_addr address;
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "::1") == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static int compare_names(const void *left, const void *right)
{
    return strcasecmp(((const struct known_name *)left)->name, ((const struct known_name *)right)->name);
}

static struct known_name *find(const char *name)
{
    struct known_name **found = tfind(&(struct known_name){.name = name}, &known, compare_names);
    return found ? *found : NULL;
}

static struct known_name *intern(const char *name)
{
    struct known_name *entry = find(name);
    if (entry)
        return entry;
    entry = duplicate(&(struct known_name){.name = duplicate_text(name)}, 1, sizeof *entry);
    if (!tsearch(entry, &known, compare_names))
        die_of_memory("the list of hosts");
    return entry;
}

static bool is_own_address(const char *address)
{
    return name_is_loopback(address) || address_is_own(interfaces, address);
}

static char *take_line(char *line, void *context UNUSED)
{
    line[strcspn(line, "#")] = '\0';
    const char *address = lines_next_word(&line, " \t");
    bool is_own = address && is_own_address(address);
    for (const char *name; (name = lines_next_word(&line, " \t"));)
        intern(name)->is_own |= is_own;
    return NULL;
}

static void read_host(void)
{
    static bool has_read;
    if (has_read)
        return;
    has_read = true;
    if (getifaddrs(&interfaces) != 0)
        interfaces = NULL;
    free(lines_read("/etc/hosts", take_line, NULL));
}

/* In a child, since getaddrinfo has no time limit, and a thread would be in the way of the agent's fork. */
static bool resolves_to_own(const char *name)
{
    int ends[2];
    or_die(pipe2(ends, O_CLOEXEC), "make a pipe");
    int64_t start = clock_nanoseconds();
    pid_t child = or_die(fork(), "start a process");
    if (child == 0) {
        struct addrinfo *found = NULL;
        char address[NI_MAXHOST];
        if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
            _exit(0);
        for (; found; found = found->ai_next)
            if (getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof address, NULL, 0, NI_NUMERICHOST) == 0 &&
                is_own_address(address))
                _exit(write(ends[1], "", 1) < 0);
        _exit(0);
    }
    close(ends[1]);
    struct pollfd answer = {ends[0], .events = POLLIN};
    poll(&answer, 1, milliseconds_left);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    close(ends[0]);
    milliseconds_left -= (int)((clock_nanoseconds() - start) * 1000 / SECOND);
    return answer.revents & POLLIN;
}

bool own_names_have(const char *name)
{
    if (!*own)
        process_host_name(own);
    const char *node = getenv(SLURM_OWN_NAME);
    if (strcasecmp(name, "localhost") == 0 || strcasecmp(name, own) == 0 || name_is_short_for(name, own) ||
        name_is_short_for(own, name) || (node && strcasecmp(name, node) == 0))
        return true;
    read_host();
    const struct known_name *entry = find(name);
    if (entry)
        return entry->is_own;
    struct in_addr address;
    if (strchr(name, ':') || inet_pton(AF_INET, name, &address) == 1)
        return is_own_address(name);
    /* Sites name a host's further networks after it, as in node7-ib. */
    size_t length = strcspn(own, ".");
    bool is_likely = strncasecmp(name, own, length) == 0 && name[length] && strchr("-_.", name[length]);
    if (*name == '+' || milliseconds_left <= 0 || (!is_likely && names_left <= 0))
        return false;
    names_left--;
    return intern(name)->is_own = resolves_to_own(name);
}

void own_names_add(const char *name)
{
    intern(name)->is_own = true;
}

void own_names_keep_apart(const char *name)
{
    read_host();
    intern(name)->is_own = false;
}

void own_names_allow_resolver(void)
{
    names_left = RESOLVER_NAMES;
    milliseconds_left = RESOLVER_MS;
}
