/* Knows the commands at a boundary by their names, and edits the environment for them. */
#include "launcher/redirect/boundary.h"

#include "job/link.h"
#include "launcher/redirect/elf_names.h"
#include "launcher/redirect/environment.h"
#include "launcher/redirect/module.h"
#include "launcher/redirect/texts.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#define LAUNCHERS                                                                                                \
    "mpiexec mpiexec.hydra mpiexec.mpich mpiexec.openmpi mpirun mpirun.mpich mpirun.openmpi mpirun_rsh orterun " \
    "prterun srun"

/* It only counts while `variables` is null. */
struct crossing {
    const struct boundary *boundary;
    bool is_launcher, is_apptainer, is_container, is_cleared, leaves_network;
    char **variables, *text;
    size_t count, bytes;
};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_after(text, *prefixes))
        prefixes++;
    return *prefixes;
}

#define STARTS_WITH(text, ...) starts_with_any(text, (const char *const[]){__VA_ARGS__, NULL})

static bool is_for_other_mpis(const char *variable)
{
    return STARTS_WITH(variable, "PMI_", "MPI_LOCAL", "OMPI_COMM_WORLD_", "OMPI_UNIVERSE_SIZE=", "OMPI_MCA_schizo=ompi",
                       "MPIR_CVAR_PMI_VERSION=1", "PMIX_NAMESPACE=", "PMIX_RANK=", "PMIX_SERVER_URI",
                       "PMIX_SECURITY_MODE=", "PMIX_GDS_MODULE=", "PMIX_BFROP_BUFFER_TYPE=");
}

bool boundary_is_job_variable(const char *variable)
{
    return text_after(variable, "TUTTI_") || is_for_other_mpis(variable);
}

static bool has_argument(char *const *arguments, const char *list)
{
    while (arguments && *arguments && !list_has(list, *arguments))
        arguments++;
    return arguments && *arguments;
}

/* Looks only at a command's own options, which end with so many other words in a row. */
static bool has_option(char *const *arguments, int operands, char letter, const char *names)
{
    for (int others = 0; arguments && *arguments && *++arguments && others < operands;) {
        const char *word = *arguments;
        if (list_has(names, word) || (*word == '-' && word[1] != '-' && word[length_before(word, letter)]))
            return true;
        others = *word == '-' || list_has("env exec run", word) ? 0 : others + 1;
    }
    return false;
}

/* The module is not in a static program, and the loader keeps it from a set-user-ID one. */
static bool gets_module(const char *program, char *const *environment)
{
    if (!environment_value(environment, REDIRECT_VARIABLE "="))
        return false;
    struct statx file = {0};
    if (base_name(program) == program || syscall(SYS_statx, AT_FDCWD, program, 0, STATX_MODE, &file) != 0)
        return !same_text(program, "busybox");
    struct mapped_file mapped = file_map(program);
    bool is_static = elf_segment(&mapped, PT_GNU_STACK, 0) && !elf_segment(&mapped, PT_INTERP, 0);
    file_unmap(&mapped);
    return !is_static && !(file.stx_mode & S_ISUID);
}

static bool clears_environment(const char *name, char *const *arguments)
{
    return same_text(name, "bwrap")
               ? has_argument(arguments, "--clearenv")
               : list_has("env busybox", name) && has_option(arguments, 1, 'i', "- --ignore-environment");
}

const char *boundary_obstacle(const char *program, char *const *arguments, char *const *environment)
{
    for (char *const *word = arguments; word && *word; word++)
        for (const char *letter = *word; *letter; letter++)
            if (STARTS_WITH(letter, "PMI_PORT", "PMI*", "TUTTI_AGENT", "--env-host", "/dev/fd/", "--preserve-env"))
                return NULL;
    if (list_has(BOUNDARY_ENGINES, base_name(program)) && has_argument(arguments, "run exec"))
        return "give it --network=host --ipc=host, your own uid, and the variables that start with PMI, MPI and OMPI, "
               "as with podman's --env-host";
    if (list_has("sudo doas", base_name(program)) && !has_argument(arguments, "-E"))
        return "run mpiexec itself as that user";
    if (clears_environment(base_name(program), arguments) && !gets_module(program, environment))
        return "do not have it clear the environment";
    return NULL;
}

static void report_obstacle(const struct boundary *boundary, char *const *environment)
{
    const char *rank = environment_value(environment, "TUTTI_RANK="), *way_out;
    const char *size = environment_value(environment, "TUTTI_SIZE=");
    if (!rank || !size || !same_text(rank, "0") || same_text(size, "1") ||
        !(way_out = boundary_obstacle(boundary->program, boundary->arguments, environment)))
        return;
    char line[512];
    syscall(
        SYS_write, STDERR_FILENO, line,
        JOIN(line, sizeof line, "tutti: rank 0 runs ", base_name(boundary->program), BOUNDARY_OBSTACLE, way_out, "\n"));
}

static void keep(struct crossing *crossing, const char *variable)
{
    if (crossing->variables)
        crossing->variables[crossing->count] = (char *)variable;
    crossing->count++;
}

/* Adds a variable that is made of the parts, and returns it. */
static char *add_joined(struct crossing *crossing, const char *const *parts)
{
    char *text = crossing->variables ? crossing->text + crossing->bytes : NULL;
    crossing->bytes += 1 + join_texts(text, text ? SIZE_MAX : 0, parts);
    keep(crossing, text);
    return text;
}

#define ADD(crossing, ...) add_joined(crossing, (const char *const[]){__VA_ARGS__, NULL})

/* Whether an entry of LD_PRELOAD or LD_LIBRARY_PATH is one that environment.c has made. */
static bool is_redirecting(const char *entry, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        const char *rest = text_after(entry + i, REDIRECT_MODULE);
        if ((rest ? rest : text_after(entry + i, REDIRECT_FOLDER)) == entry + length)
            return true;
    }
    return text_after(entry, REDIRECT_STUB "libmpi");
}

static void add_unredirected(struct crossing *crossing, const char *variable)
{
    char *copy = ADD(crossing, variable);
    if (!copy)
        return;
    char *start = copy + length_before(copy, '=') + 1, *end = start;
    bool is_first = true;
    for (const char *entry = variable + (start - copy); entry;) {
        size_t length = length_before(entry, ':');
        if (!is_redirecting(entry, length)) {
            end += JOIN(end, SIZE_MAX, is_first ? "" : ":");
            JOIN(end, length + 1, entry);
            end += length;
            is_first = false;
        }
        entry = entry[length] ? entry + length + 1 : NULL;
    }
    crossing->count -= is_first;
}

/* Apptainer expands the values of these variables as a shell would. */
static bool is_plain(const char *text)
{
    while (*text && *text != '$' && *text != '`' && *text != '\\')
        text++;
    return !*text;
}

static bool has_variable(char *const *environment, const char *prefix, const char *variable)
{
    char name[128];
    size_t room = length_before(prefix, '\0') + length_before(variable, '=') + 2;
    JOIN(name, room < sizeof name ? room : sizeof name, prefix, variable);
    return environment_value(environment, name);
}

/* Adds the forms of the variable that pass Apptainer's --cleanenv, unless the user has given one. */
static void add_passing(struct crossing *crossing, const char *variable)
{
    char *const *environment = crossing->boundary->environment;
    if (has_variable(environment, "APPTAINERENV_", variable) || has_variable(environment, "SINGULARITYENV_", variable))
        return;
    ADD(crossing, "APPTAINERENV_", variable);
    ADD(crossing, "SINGULARITYENV_", variable);
}

static void carry(struct crossing *crossing, const char *variable)
{
    bool ends_redirection = crossing->is_launcher || crossing->is_container;
    if ((ends_redirection && text_after(variable, REDIRECT_VARIABLE "=")) ||
        (crossing->is_launcher && is_for_other_mpis(variable)) ||
        (crossing->leaves_network && STARTS_WITH(variable, "PMI_PORT=", OWN_PORT_VARIABLE "=")) ||
        (crossing->is_apptainer && STARTS_WITH(variable, "APPTAINER_BIND=", "SINGULARITY_BIND=")))
        return;
    if (ends_redirection && STARTS_WITH(variable, "LD_PRELOAD=", "LD_LIBRARY_PATH="))
        add_unredirected(crossing, variable);
    else
        keep(crossing, variable);
    if (crossing->is_apptainer && boundary_is_job_variable(variable) && is_plain(variable))
        add_passing(crossing, variable);
}

/* Binds the tree, and the script that sets the redirection up in the image. A writable image gets no new mount point,
 * and a comma would end a path. */
static void add_binds(struct crossing *crossing, const char *lib)
{
    static const char *const flavours[] = {"APPTAINER", "SINGULARITY"};
    char *const *environment = crossing->boundary->environment;
    const char *old = environment_value(environment, "APPTAINER_BIND=");
    old = old ? old : environment_value(environment, "SINGULARITY_BIND=");
    bool can_bind = lib && !lib[length_before(lib, ',')] && !crossing->leaves_network &&
                    !has_option(crossing->boundary->arguments, 2, '\0', "-w --writable");
    for (size_t i = 0; i < COUNT_OF(flavours); i++)
        if (can_bind)
            ADD(crossing, flavours[i], "_BIND=", old ? old : "", old && *old ? "," : "", lib, "/..:/.tutti:ro,", lib,
                "/tutti/apptainer.sh:/.singularity.d/env/99-tutti.sh:ro");
        else if (old)
            ADD(crossing, flavours[i], "_BIND=", old);
}

/* Ranks in user namespaces of their own may read neither each other's descriptors nor their memory, which UCX and MPICH
 * would try. An old UCX warns of a variable that it lacks. An image's own choice wins over a plain variable. */
static void add_defaults(struct crossing *crossing)
{
    static const char *const defaults[] = {"UCX_POSIX_USE_PROC_LINK=n", "UCX_MODULES=^cma",
                                           "UCX_WARN_UNUSED_ENV_VARS=n", "MPIR_CVAR_CH4_CMA_ENABLE=0"};
    const struct boundary *boundary = crossing->boundary;
    bool cleans = crossing->is_apptainer && has_argument(boundary->arguments, "-e --cleanenv -C --containall --compat");
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        if (!has_variable(boundary->environment, "", defaults[i]))
            keep(crossing, defaults[i]);
        if (cleans)
            add_passing(crossing, defaults[i]);
    }
}

static bool leaves_network(const struct crossing *crossing, const char *name)
{
    char *const *arguments = crossing->boundary->arguments;
    if (same_text(name, "bwrap"))
        return has_argument(arguments, "--unshare-net --unshare-all") && !has_argument(arguments, "--share-net");
    return crossing->is_apptainer ? has_option(arguments, 2, '\0', "--net")
                                  : same_text(name, "unshare") && has_option(arguments, 1, 'n', "--net");
}

/* Returns a connection to the agent's port that stands for the rank, or -1. The agent may itself be waiting for this
 * exec, so a call to a full queue is soon given up. */
static long call_port(const char *address, const char *rank)
{
    unsigned port = 0;
    for (const char *digit = address + length_before(address, ':'); *digit && *++digit;)
        port = 10 * port + (unsigned)(*digit - '0');
    struct sockaddr_in agent = {AF_INET, htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    char line[64];
    size_t length = JOIN(line, sizeof line, "cmd=inherit pmiid=", rank, "\n");
    long connection = syscall(SYS_socket, AF_INET, SOCK_STREAM, 0);
    syscall(SYS_setsockopt, connection, IPPROTO_TCP, TCP_SYNCNT, &(int){1}, sizeof(int));
    if (length < sizeof line && syscall(SYS_connect, connection, &agent, sizeof agent) == 0 &&
        syscall(SYS_sendto, connection, line, length, MSG_NOSIGNAL, NULL, 0L) > 0)
        return connection;
    syscall(SYS_close, connection);
    return -1;
}

/* From another network namespace, only an inherited connection leads to the agent. PMIx knows none. Open MPI 5
 * would run alone without a word, but fails when it sees PMI_FD. */
static void add_connection(struct crossing *crossing, const char *address, const char *rank)
{
    char digits[] = "0000000000", *number = digits;
    if (crossing->variables) {
        long connection = call_port(address, rank);
        number = connection < 0 ? "-1" : digits + sizeof digits - 1;
        for (; connection > 0 || !*number; connection /= 10)
            *--number = (char)('0' + connection % 10);
    }
    for (const char *const *name = (const char *const[]){"PMI_FD=", OWN_PORT_VARIABLE "=", NULL}; *name; name++) {
        char variable[64];
        JOIN(variable, sizeof variable, *name, number);
        ADD(crossing, variable);
        if (crossing->is_apptainer)
            add_passing(crossing, variable);
    }
}

/* False if the environment stays as it is. */
static bool cross(struct crossing *crossing)
{
    const struct boundary *boundary = crossing->boundary;
    const char *name = base_name(boundary->program);
    crossing->is_launcher = list_has(LAUNCHERS, name);
    crossing->is_apptainer = list_has("apptainer singularity", name) && has_argument(boundary->arguments, "exec run");
    crossing->is_cleared = boundary->inherited && !environment_value(boundary->environment, "TUTTI_SIZE=");
    char *const *known = crossing->is_cleared ? boundary->inherited : boundary->environment;
    const char *port = environment_value(known, OWN_PORT_VARIABLE "="), *rank = environment_value(known, "TUTTI_RANK=");
    bool has_left_network = port && !text_after(port, "127.");
    crossing->leaves_network = port && rank && !has_left_network && leaves_network(crossing, name);
    crossing->is_container =
        crossing->is_apptainer || list_has(BOUNDARY_ENGINES, name) || boundary->hides_tutti || has_left_network;
    if (!crossing->is_launcher && !crossing->is_container && !crossing->is_cleared && !crossing->leaves_network)
        return false;
    for (char *const *variable = boundary->environment; variable && *variable; variable++)
        carry(crossing, *variable);
    for (char *const *variable = boundary->inherited; crossing->is_cleared && variable && *variable; variable++)
        if (!has_variable(boundary->environment, "", *variable))
            carry(crossing, *variable);
    if (crossing->is_apptainer)
        add_binds(crossing, environment_value(known, REDIRECT_VARIABLE "="));
    if (crossing->leaves_network)
        add_connection(crossing, port, rank);
    if (crossing->is_container)
        add_defaults(crossing);
    keep(crossing, NULL);
    return true;
}

size_t boundary_room(const struct boundary *boundary)
{
    struct crossing counted = {.boundary = boundary};
    return cross(&counted) ? counted.count * sizeof(char *) + counted.bytes : 0;
}

char *const *boundary_cross(const struct boundary *boundary, void *memory)
{
    struct crossing counted = {.boundary = boundary};
    char *const *environment = cross(&counted) ? memory : boundary->environment;
    if (counted.count)
        cross(&(struct crossing){boundary, .variables = memory, .text = (char *)((char **)memory + counted.count)});
    report_obstacle(boundary, environment);
    return environment;
}
