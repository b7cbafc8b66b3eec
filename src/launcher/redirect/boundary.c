/* Knows the commands at a boundary by their names, and edits the environment for them. */
#include "launcher/redirect/boundary.h"

#include "launcher/redirect/environment.h"
#include "launcher/redirect/module.h"
#include "launcher/redirect/texts.h"

#include <sys/syscall.h>
#include <unistd.h>

#define LAUNCHERS                                                                                                \
    "mpiexec mpiexec.hydra mpiexec.mpich mpiexec.openmpi mpirun mpirun.mpich mpirun.openmpi mpirun_rsh orterun " \
    "prterun srun"
#define ENGINES "docker podman nerdctl"

/* It only counts while `variables` is null. */
struct crossing {
    const struct boundary *boundary;
    bool is_launcher, is_apptainer, is_container, is_cleared;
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

const char *boundary_obstacle(const char *program, char *const *arguments)
{
    for (char *const *word = arguments; word && *word; word++)
        for (const char *letter = *word; *letter; letter++)
            if (STARTS_WITH(letter, "PMI_PORT", "PMI*", "TUTTI_AGENT", "--env-host", "/dev/fd/", "--preserve-env"))
                return NULL;
    if (list_has(ENGINES, base_name(program)) && has_argument(arguments, "run exec"))
        return "give it --network=host --ipc=host, your own uid, and the variables that start with PMI, MPI and OMPI, "
               "as "
               "with podman's --env-host";
    if (list_has(BOUNDARY_USER_CHANGERS, base_name(program)) && !has_argument(arguments, "-E"))
        return "run mpiexec itself as that user";
    return NULL;
}

static void report_obstacle(const struct boundary *boundary)
{
    const char *way_out = boundary_obstacle(boundary->program, boundary->arguments);
    const char *rank = way_out ? environment_value(boundary->environment, "TUTTI_RANK=") : NULL;
    const char *size = way_out ? environment_value(boundary->environment, "TUTTI_SIZE=") : NULL;
    if (!rank || !size || !same_text(rank, "0") || same_text(size, "1"))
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
    bool can_bind =
        lib && !lib[length_before(lib, ',')] && !has_argument(crossing->boundary->arguments, "-w --writable");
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

/* False if the environment stays as it is. */
static bool cross(struct crossing *crossing)
{
    const struct boundary *boundary = crossing->boundary;
    const char *name = base_name(boundary->program);
    crossing->is_launcher = list_has(LAUNCHERS, name);
    crossing->is_apptainer = list_has("apptainer singularity", name) && has_argument(boundary->arguments, "exec run");
    crossing->is_container = crossing->is_apptainer || list_has(ENGINES, name) || boundary->hides_tutti;
    crossing->is_cleared = boundary->inherited && !environment_value(boundary->environment, "TUTTI_SIZE=");
    if (!crossing->is_launcher && !crossing->is_container && !crossing->is_cleared)
        return false;
    for (char *const *variable = boundary->environment; variable && *variable; variable++)
        carry(crossing, *variable);
    for (char *const *variable = boundary->inherited; crossing->is_cleared && variable && *variable; variable++)
        if (!has_variable(boundary->environment, "", *variable))
            carry(crossing, *variable);
    if (crossing->is_apptainer)
        add_binds(crossing, environment_value(crossing->is_cleared ? boundary->inherited : boundary->environment,
                                              REDIRECT_VARIABLE "="));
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
    report_obstacle(boundary);
    struct crossing counted = {.boundary = boundary};
    if (!cross(&counted))
        return boundary->environment;
    cross(&(struct crossing){boundary, .variables = memory, .text = (char *)((char **)memory + counted.count)});
    return memory;
}
