/* Host files and lists, rank files, and what schedulers say of their hosts. */
#include "fuzz/mocks.h"
#include "launcher/plan/allocation.h"
#include "launcher/plan/plan.h"
#include "launcher/plan/rank_file.h"

#include <unistd.h>

static void conclude(char *problem, struct hosts *hosts)
{
    int64_t slots = 0;
    for (int i = 0; !problem && i < hosts->count; i++) {
        const struct host *host = hosts->items[i];
        REQUIRE(host->index == i && hosts_find(hosts, host->name) == host);
        REQUIRE(host->slots >= 0 && host->slots <= RANKS_MAX && host->port >= 0 && host->port <= UINT16_MAX);
        /* These become words of a remote command. */
        REQUIRE(*host->name && *host->name != '-' && !strpbrk(host->name, " \t\n;|&<>()'\"`$\\*?"));
        REQUIRE(!host->user || (*host->user != '-' && !strpbrk(host->user, " \t\n;|&<>()'\"`*?")));
        slots += host->slots;
    }
    if (problem)
        say("%s", problem);
    else
        say("%d hosts with %lld slots", hosts->count, (long long)slots);
    free(problem);
}

/* The pieces are a host file, a list that may refer to it, and a rank file. */
static void feed_hosts(void)
{
    struct hosts none = {0}, pool = {0}, listed = {0};
    struct rank_file ranks = {0};
    next_piece(&mocks.files[1]);
    const char *list = next_text();
    conclude(hosts_read_file(&pool, "a", &none), &pool);
    if (list)
        conclude(hosts_parse_list(&listed, list, &pool), &listed);
    if (next_piece(&mocks.files[0]))
        conclude(rank_file_read(&ranks, "b", &pool), &ranks.hosts);
    while (ranks.count)
        free(ranks.places[--ranks.count].cpus);
    free(ranks.places);
    hosts_clear(&ranks.hosts);
    hosts_clear(&listed);
    hosts_clear(&pool);
}

static void hosts_samples(void)
{
    put_text("\xef\xbb\xbf"
             "a:2 # one\r\nme@b slots=3 max_slots=4 port=22\n/* c\n*/ [::1]:2\nfe80::1%%eth0 user=x\n^d\n");
    cut(), put_text("+n1,+e:1,z:auto,^a"), sample("4 hosts with 8 slots\n");
    put_text("a ifhn=x\nb count=2"), cut(), put_text("^a"), cut();
    put_text("rank 1=+n1 slot=0:0-3;1:*\nrank 0=c # first"), sample("1 hosts with 2 slots\n2 hosts with 3 slots");
    put_text("a:4194305"), sample("from 0 to 4194304");
    put_text("-oProxyCommand"), sample("not a host's name");
    put_text("%0256d", 0), sample("not a host's name");
    cut(), cut(), put_text("rank 4194304=a"), sample("from 0 to 4194303");
    cut(), cut(), put_text("rank 4194303=a"), slow_sample("no line for rank 0");
}

FUZZ_TARGET(host_files, feed_hosts, hosts_samples)

static void feed_node_list(void)
{
    struct hosts hosts = {0};
    const char *names = next_text(), *counts = next_text();
    conclude(node_list_parse(&hosts, names, counts ? counts : ""), &hosts);
    hosts_clear(&hosts);
}

static void node_list_samples(void)
{
    put_text("a[01-03,7],r[1-2]n[1-2],z"), cut(), put_text("2(x4),1(x4),9"), sample("9 hosts with 21 slots");
    put_text("a[1-999999999999999999]"), cut(), put_text("1(x2)"), sample("more hosts than counts");
    put_text("a[1-999999999999999999]"), cut(), put_text("1(x999999999999)"), slow_sample("than the limit of 262144");
    put_text("a[1"), sample("lacks a ']'");
}

FUZZ_TARGET(node_list, feed_node_list, node_list_samples)

/* The input is both a variable and a file, for each of the other schedulers. */
static void feed_allocation(void)
{
    static const char *const variables[][2] = {
        {"JOB_ID", "PE_HOSTFILE"}, {"PBS_JOBID", "PBS_NODEFILE"}, {"LSB_JOBID", "LSB_MCPU_HOSTS"}};
    char *text = next_text();
    mocks.files[1] = (struct bytes){text, strlen(text)};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        struct hosts hosts = {0};
        char *list[3] = {0}, **usual = environ;
        REQUIRE(asprintf(&list[0], "%s=1", variables[i][0]) > 0);
        REQUIRE(asprintf(&list[1], "%s=%s", variables[i][1], strstr(variables[i][1], "FILE") ? "a" : text) > 0);
        environ = list;
        conclude(allocation_read(&hosts), &hosts);
        environ = usual;
        hosts_clear(&hosts);
        free(list[0]);
        free(list[1]);
    }
}

static void allocation_samples(void)
{
    put_text("a 2 all.q UNDEFINED\nb 3 all.q 0,1\n"), sample("2 hosts with 5 slots");
    put_text("a\na\nb\n"), sample("2 hosts with 3 slots");
    put_text("a 2 b 4"), sample("2 hosts with 6 slots");
    put_text("a 4194305"), sample("from 0 to 4194304");
}

FUZZ_TARGET(allocation, feed_allocation, allocation_samples)
