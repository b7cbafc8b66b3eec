/* Describes the job to libpmix, and brings its calls from its own thread to the event loop. */
#include "launcher/pmi/pmix_server.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "base/words.h"
#include "bootstrap/pmi/pmix_abi.h"
#include "launcher/wire/loop.h"
#include "net/tcp_owner.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

typedef void completion(int status, void *context);
typedef void fence_completion(int status, const char *data, size_t length, void *context, void (*release)(void *),
                              void *released);

struct upcall {
    enum { UPCALL_FINALIZE, UPCALL_ABORT, UPCALL_FENCE } kind;
    int rank, status;
    struct blob data;
    completion *done;
    fence_completion *fenced;
    void *context;
};

static struct {
    int (*init)(void (**module)(void), struct directive *directives, size_t count);
    int (*finalize)(void);
    int (*add_job)(const char *name, int local_size, struct directive *facts, size_t count, completion *, void *);
    int (*add_client)(const struct process *client, uid_t user, gid_t group, void *object, completion *, void *);
    int (*describe)(const struct process *client, char ***environment);
} pmix;

static const struct pmix_handlers *handlers;
static int upcalls[2];
static struct event *upcalled; /* while the library runs */
static char folder[] = "/dev/shm/tutti-XXXXXX";
static struct upcall fence;

static int post(struct upcall call)
{
    return write(upcalls[1], &call, sizeof call) == sizeof call ? SUCCESS : NOT_SUPPORTED;
}

static int on_finalize(const struct process *client, void *object UNUSED, completion *done, void *context)
{
    return post((struct upcall){UPCALL_FINALIZE, (int)client->rank, .done = done, .context = context});
}

static int on_abort(const struct process *client, void *object UNUSED, int status, const char *why UNUSED,
                    void *victims UNUSED, size_t count UNUSED, completion *done, void *context)
{
    return post((struct upcall){UPCALL_ABORT, (int)client->rank, status, .done = done, .context = context});
}

static int on_fence(const struct process *members, size_t count, void *directives UNUSED, size_t directive_count UNUSED,
                    char *data, size_t length, fence_completion *fenced, void *context)
{
    if (count != 1 || members->rank != RANK_WILDCARD)
        return NOT_SUPPORTED;
    struct blob copy = {length ? duplicate(data, length, 1) : NULL, length};
    return post((struct upcall){UPCALL_FENCE, .data = copy, .fenced = fenced, .context = context});
}

/* Only if there is such a function does the library take a client's list of files to remove. */
static int on_job_control(void)
{
    return NOT_SUPPORTED;
}

static void on_upcall(int descriptor, short what UNUSED, void *argument UNUSED)
{
    struct upcall call;
    if (read(descriptor, &call, sizeof call) != sizeof call)
        return;
    if (call.kind == UPCALL_FENCE) {
        fence = call;
        handlers->fence(call.data);
        free(call.data.bytes);
        return;
    }
    if (call.kind == UPCALL_ABORT)
        handlers->abort(call.rank, call.status);
    else
        handlers->finalize(call.rank);
    if (call.done)
        call.done(SUCCESS, call.context);
}

bool pmix_server_fenced(const char *data, size_t length)
{
    if (!fence.fenced)
        return false;
    char *copy = length ? duplicate(data, length, 1) : NULL;
    fence.fenced(SUCCESS, copy, length, fence.context, free, copy);
    fence.fenced = NULL;
    return true;
}

static void check(int status, const char *call)
{
    if (status != SUCCESS && status != DONE_AT_ONCE)
        die("cannot serve a rank's own MPI by PMIx: %s has failed with status %d", call, status);
}

#define NUMBER(key, value) ((struct directive){key, 0, {TYPE_UINT32, .number = (uint32_t)(value)}})
#define SHORT_NUMBER(key, value) ((struct directive){key, 0, {TYPE_UINT16, .short_number = (uint16_t)(value)}})
#define TEXT(key, value) ((struct directive){key, 0, {TYPE_TEXT, .bytes = (char *)(value)}})

/* The maps list the hosts, and the ranks of each. An agent knows the name of no other host, and none is needed. */
static void write_maps(const struct launch *launch, const char *own_name, char **hosts, char **ranks)
{
    char **lists = allocate_zeroed((size_t)launch->host_count, sizeof *lists);
    for (int rank = 0; rank < launch->map.size; rank++) {
        char **list = &lists[map_host_of(&launch->map, rank)];
        append_text(list, "%s%d", *list ? "," : "", rank);
    }
    for (int host = 0; host < launch->host_count; host++) {
        if (host == launch->first_host)
            append_text(hosts, "%s%s", host ? "," : "raw:", own_name);
        else
            append_text(hosts, "%stutti-host-%d", host ? "," : "raw:", host);
        append_text(ranks, "%s%s", host ? ";" : "raw:", lists[host]);
        free(lists[host]);
    }
    free(lists);
}

/* The library may refer to the facts until it ends, so they are kept. */
static void add_job(const struct launch *launch, const struct local_ranks *locals, const char *name, const char *host)
{
    static char *hosts, *ranks;
    static struct directive *facts;
    write_maps(launch, host, &hosts, &ranks);
    struct directive shared[] = {NUMBER("pmix.job.size", launch->map.size),
                                 NUMBER("pmix.univ.size", launch->universe_size),
                                 NUMBER("pmix.max.size", launch->universe_size),
                                 NUMBER("pmix.local.size", locals->count),
                                 NUMBER("pmix.job.napps", launch->program_count),
                                 TEXT("pmix.jobid", name),
                                 TEXT("pmix.tmpdir", folder),
                                 TEXT("pmix.nsdir", folder),
                                 TEXT("pmix.nmap", hosts),
                                 TEXT("pmix.pmap", ranks)};
    size_t count = COUNT_OF(shared);
    facts = memcpy(allocate_zeroed(count + (size_t)locals->count, sizeof *facts), shared, sizeof shared);
    for (int i = 0; i < locals->count; i++) {
        int rank = locals->ranks[i];
        struct directive own[] = {{"pmix.rank", 0, {TYPE_RANK, .number = (uint32_t)rank}},
                                  NUMBER("pmix.appnum", launch_program_of(launch, rank)),
                                  NUMBER("pmix.nodeid", launch->first_host),
                                  TEXT("pmix.hname", host),
                                  SHORT_NUMBER("pmix.lrank", i),
                                  SHORT_NUMBER("pmix.nrank", i)};
        struct pmix_array array = {TYPE_DIRECTIVE, COUNT_OF(own), duplicate(own, 1, sizeof own)};
        facts[count++] = (struct directive){"pmix.pdata", 0, {TYPE_ARRAY, .array = duplicate(&array, 1, sizeof array)}};
    }
    check(pmix.add_job(name, locals->count, facts, count, NULL, NULL), "PMIx_server_register_nspace");
}

/* This takes the place of the C library's for libpmix, whose one thread would wait for a silent caller's first words.
 * It gets a dead socket for another user's call, since after an error it would stop listening. */
EXPORTED int guarded_accept(int listener, struct sockaddr *address, socklen_t *length) __asm__("accept");
int guarded_accept(int listener, struct sockaddr *address, socklen_t *length)
{
    int connection = accept4(listener, address, length, 0);
    if (connection < 0 || tcp_peer_is_own(connection))
        return connection;
    close(connection);
    return socket(AF_UNIX, SOCK_STREAM, 0);
}

static void load(void)
{
    void *library = dlopen(PMIX_LIBRARY, RTLD_LAZY | RTLD_GLOBAL); /* its plug-ins need its symbols */
    if (!library || !(pmix.init = dlsym(library, "PMIx_server_init")) ||
        !(pmix.add_job = dlsym(library, "PMIx_server_register_nspace")) ||
        !(pmix.add_client = dlsym(library, "PMIx_server_register_client")) ||
        !(pmix.describe = dlsym(library, "PMIx_server_setup_fork")) ||
        !(pmix.finalize = dlsym(library, "PMIx_server_finalize")))
        die("a rank runs on its own MPI, which needs a PMIx server: %s. Install PMIx's library, version 4 or later, on "
            "each host, or name its folder in LD_LIBRARY_PATH",
            dlerror());
}

uint16_t pmix_server_start(const struct launch *launch, const struct local_ranks *locals, const char *namespace,
                           const struct pmix_handlers *listener)
{
    /* The places are those of pmix_server_module_t, with room for later versions. */
    static void (*module[64])(void) = {[1] = (void (*)(void))on_finalize,
                                       [2] = (void (*)(void))on_abort,
                                       [3] = (void (*)(void))on_fence,
                                       [19] = (void (*)(void))on_job_control};
    static char host[HOST_NAME_BYTES];
    handlers = listener;
    or_die(pipe2(upcalls, O_CLOEXEC), "make a pipe");
    process_host_name(host);
    /* The variables of a rank would make the library that rank's client. Its other stores are files. */
    environ = words_copy((char *[]){"PMIX_MCA_gds=hash", "PMIX_MCA_psec=none,native", NULL}).items;
    load();
    struct directive directives[] = {TEXT("pmix.hname", host), TEXT("pmix.srv.nspace", "tutti")};
    check(pmix.init(module, directives, COUNT_OF(directives)), "PMIx_server_init");
    upcalled = loop_watch(upcalls[0], EV_READ, on_upcall, NULL);
    /* Open MPI makes folders of its own, and leaves it to the launcher to remove them. */
    or_die(mkdtemp(folder) ? 0 : -1, "make a folder in /dev/shm for a rank's own MPI");
    add_job(launch, locals, namespace, host);
    struct process client;
    (void)snprintf(client.namespace, sizeof client.namespace, "%s", namespace);
    for (int i = 0; i < locals->count; i++) {
        client.rank = (uint32_t)locals->ranks[i];
        check(pmix.add_client(&client, geteuid(), getegid(), NULL, NULL, NULL), "PMIx_server_register_client");
    }
    char **variables = NULL;
    check(pmix.describe(&client, &variables), "PMIx_server_setup_fork");
    int64_t port = 0;
    for (char **variable = variables; variable && *variable; free(*variable++))
        if (text_after(*variable, "PMIX_SERVER_URI") && strstr(*variable, "tcp4://127.0.0.1:"))
            text_to_integer(strrchr(*variable, ':') + 1, 1, UINT16_MAX, &port);
    free(variables);
    if (!port)
        die("cannot serve a rank's own MPI by PMIx: the library does not listen at 127.0.0.1");
    return (uint16_t)port;
}

static int remove_entry(const char *path, const struct stat *file UNUSED, int kind UNUSED, struct FTW *place UNUSED)
{
    (void)remove(path);
    return 0;
}

void pmix_server_stop(void)
{
    if (!upcalled)
        return;
    event_free(upcalled);
    upcalled = NULL;
    fence.fenced = NULL;
    pmix.finalize();
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
