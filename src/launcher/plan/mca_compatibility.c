/* The parameters and variables of other MPIs. Those with a meaning here become settings. */
#include "launcher/plan/mca_compatibility.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/words.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct mca_requests mca_requests;

static char ignored[DIAGNOSTIC_MAX / 2];
static int64_t first_port, port_count;

/* Each of these gives the setting's value, which the caller frees, or NULL to leave it alone. */

/* Any network that a user names is served by TCP. */
static char *as_transports(const char *value)
{
    bool excludes = *value == '^', shm = false, tcp = false, fabric = excludes;
    char *copy = duplicate_text(value + excludes), *rest = copy;
    for (char *word; (word = lines_next_word(&rest, ",: "));) {
        if (text_is_among(word, excludes ? "ofi" : "ofi openib ofa uct dapl tmi"))
            fabric = !excludes;
        if (text_is_among(word, "sm vader shm smcuda"))
            shm |= !excludes || !text_is_among(word, "smcuda");
        else
            tcp |= excludes ? text_is_among(word, "tcp") : !text_is_among(word, "self");
    }
    free(copy);
    shm ^= excludes;
    tcp ^= excludes;
    if (tcp && fabric)
        return duplicate_text(shm ? "shm,tcp,fabric" : "tcp,fabric");
    return shm || tcp ? duplicate_text(shm && tcp ? "shm,tcp" : shm ? "shm" : "tcp") : NULL;
}

static char *as_tcp_only(const char *value)
{
    return text_is_among(value, "1 yes true on") ? duplicate_text("tcp") : NULL;
}

static char *as_exclusions(const char *value)
{
    char *list = allocate_zeroed(2 * strlen(value) + 2, 1), *end = list;
    for (const char *next = value; *next; next++) {
        if (next == value || next[-1] == ',')
            *end++ = '^';
        *end++ = *next;
    }
    return list;
}

/* Open MPI takes alternatives, as in "ssh : rsh". */
static char *as_first_command(const char *value)
{
    const char *end = strstr(value, " : ");
    return format_text("%.*s", (int)(end ? (size_t)(end - value) : strlen(value)), value);
}

static char *as_ports(const char *value, int64_t *part)
{
    if (!text_to_integer(value, 1, UINT16_MAX, part))
        die("btl_tcp_port_min_v4 and btl_tcp_port_range_v4 take a number from 1 to %d, not '%s'", UINT16_MAX, value);
    int64_t first = first_port ? first_port : IPPORT_RESERVED;
    return format_text("%d-%d", (int)first, (int)min64(port_count ? first + port_count - 1 : UINT16_MAX, UINT16_MAX));
}

static char *as_first_port(const char *value)
{
    return as_ports(value, &first_port);
}

static char *as_port_count(const char *value)
{
    return as_ports(value, &port_count);
}

static char *as_verbosity(const char *value)
{
    mca_requests.verbose |= !text_is_among(value, "0 no false off none");
    return NULL;
}

static char *as_host_file(const char *value)
{
    free((char *)mca_requests.host_file);
    mca_requests.host_file = duplicate_text(value);
    return NULL;
}

static char *as_no_op(const char *value UNUSED)
{
    return NULL;
}

static const struct meaning {
    const char *parameters, *variables, *setting;
    char *(*translate)(const char *value);
} meanings[] = {
    {"btl", "I_MPI_FABRICS", "transports", as_transports},
    {"", "MPIR_CVAR_NOLOCAL MPIR_CVAR_NO_LOCAL MPICH_NO_LOCAL", "transports", as_tcp_only},
    {"btl_tcp_if_include", "HYDRA_IFACE I_MPI_HYDRA_IFACE MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", "interfaces",
     duplicate_text},
    {"btl_tcp_if_exclude", "", "interfaces", as_exclusions},
    {"", "MPIR_CVAR_CH3_PORT_RANGE MPIR_CVAR_PORT_RANGE MPICH_PORT_RANGE", "ports", duplicate_text},
    {"btl_tcp_port_min_v4", "", "ports", as_first_port},
    {"btl_tcp_port_range_v4", "", "ports", as_port_count},
    {"plm_rsh_agent plm_ssh_agent orte_rsh_agent", "HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC", "remote_command",
     as_first_command},
    {"", "MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT MPIR_CVAR_CH3_COMM_CONNECT_TIMEOUT", "connect_timeout", duplicate_text},
    {"plm_base_verbose btl_base_verbose", "HYDRA_DEBUG I_MPI_DEBUG", NULL, as_verbosity},
    {"orte_default_hostfile prte_default_hostfile", "HYDRA_HOST_FILE", NULL, as_host_file},
    {"rmaps_base_oversubscribe", "", NULL, as_no_op},
};

void mca_set(const char *name, const char *value)
{
    char *assignment = format_text("%s=%s", name, value);
    settings_export(assignment);
    free(assignment);
}

static void record_ignored(const char *name)
{
    size_t length = strlen(ignored);
    if (!text_is_among(name, ignored))
        (void)snprintf(ignored + length, sizeof ignored - length, "%s%s", length ? " " : "", name);
}

static bool is_among_variables(const char *setting, char **variables)
{
    char *variable = setting_variable(&(struct setting){.name = setting});
    size_t length = strlen(variable);
    while (*variables && (strncmp(*variables, variable, length) != 0 || (*variables)[length] != '='))
        variables++;
    free(variable);
    return *variables;
}

/* A setting that has a variable among `stronger` is left alone. */
static void take(const char *name, bool is_parameter, const char *value, char **stronger)
{
    for (const struct meaning *meaning = meanings; meaning < meanings + COUNT_OF(meanings); meaning++)
        if (text_is_among(name, is_parameter ? meaning->parameters : meaning->variables)) {
            char *translated = *value ? meaning->translate(value) : NULL;
            if (translated && !is_among_variables(meaning->setting, stronger))
                mca_set(meaning->setting, translated);
            free(translated);
            return;
        }
    if (is_parameter)
        record_ignored(name);
}

static void take_variable(const char *assignment, char **stronger)
{
    const char *value = strchr(assignment, '=');
    if (!value)
        return;
    char *name = format_text("%.*s", (int)(value - assignment), assignment);
    const char *parameter = text_after(name, "OMPI_MCA_");
    parameter = parameter ? parameter : text_after(name, "PRTE_MCA_");
    take(parameter ? parameter : name, parameter != NULL, value + 1, stronger);
    for (const struct setting *setting = setting_table; !*stronger && setting->name; setting++)
        if (is_among_variables(setting->name, (char *[]){(char *)assignment, NULL}))
            mca_set(setting->name, value + 1);
    free(name);
}

void mca_take_environment(void)
{
    char **original = words_copy(environ).items; /* settings change the real one */
    for (char **variable = original; *variable; variable++)
        take_variable(*variable, original);
    free(original);
}

void mca_take_parameter(const char *name, const char *value)
{
    take(name, true, value, (char *[]){NULL});
}

void mca_take_assignment(const char *assignment)
{
    take_variable(assignment, (char *[]){NULL});
}

void mca_report_ignored(void)
{
    if (*ignored)
        report("these MCA parameters mean nothing to Tutti, and are ignored: %s", ignored);
}
