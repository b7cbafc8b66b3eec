/* The parameters and variables of other MPIs. Those with a meaning here become settings or options. */
#include "launcher/plan/mca_compatibility.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "launcher/plan/allocation.h"
#include "launcher/plan/parameters.h"
#include "launcher/plan/policy.h"
#include "launcher/program/program.h"

#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

struct mca_requests mca_requests;

static bool may_restore_network;
static char *own_arguments; /* for ssh, from options */

static const char *value_of(const char *mca_names, const char *variables)
{
    const struct parameter *parameter = parameters_find(mca_names, variables);
    return parameter ? parameter->value : "";
}

static bool is_off(const char *value)
{
    return text_is_false(value) || text_is_among(value, "none");
}

/* Whether a list of components, as in "a,b" or "^a,b", lets one of the space-separated `components` be used. */
static bool allows(const char *list, const char *components)
{
    bool excludes = *list == '^' || !*list, named = false;
    char *copy = duplicate_text(list), *rest = copy;
    for (char *word; (word = lines_next_word(&rest, "^,: "));)
        named |= text_is_among(word, components);
    free(copy);
    return named != excludes;
}

static bool is_in_allocation(void)
{
    struct hosts granted = {0};
    free(allocation_read(&granted));
    bool has_hosts = granted.count > 0;
    hosts_clear(&granted);
    return has_hosts;
}

/* From here to the table, each function translates a value. The caller frees the result; with NULL nothing is done. */

static char *if_on(const char *value)
{
    return is_off(value) ? NULL : duplicate_text("");
}

static char *if_off(const char *value)
{
    return is_off(value) ? duplicate_text("") : NULL;
}

/* These stand for the default, as in a file that lists every parameter. */
static char *if_chosen(const char *value)
{
    return text_is_among(value, "0 none") ? NULL : duplicate_text(value);
}

static char *as_time_limit(const char *value)
{
    return duplicate_text(text_is_among(value, "-1") ? "0" : value);
}

static char *as_ports_or_any(const char *value)
{
    return duplicate_text(text_is_among(value, "0:0") ? "0" : value);
}

static char *as_buffering(const char *value)
{
    return text_is_among(value, "-1") ? NULL : duplicate_text(value);
}

/* Any network that a user names is served by TCP. */
static char *as_transports(const char *list)
{
    bool shm = allows(list, "sm vader shm") || (*list != '^' && allows(list, "smcuda"));
    bool fabric = allows(list, *list == '^' ? "ofi" : "ofi openib ofa uct dapl tmi usnic ugni portals4");
    bool tcp = allows(list, "tcp") || (fabric && *list != '^');
    if (!tcp)
        return shm ? duplicate_text("shm") : NULL;
    return format_text("%stcp%s", shm ? "shm," : "", fabric ? ",fabric" : "");
}

/* Only the pml ob1 sends by the btl. Open MPI prefers ucx, and cm with its mtl, which have their own networks. */
static char *as_btl_transports(const char *list)
{
    const char *pml = value_of("pml", ""), *mtl = value_of("mtl", "");
    bool names_other = *pml && *pml != '^' && allows(pml, "ucx cm yalla pami");
    if (names_other || !allows(pml, "ob1") || (*mtl && *mtl != '^' && allows(pml, "cm")))
        return NULL;
    char *transports = as_transports(list);
    may_restore_network =
        transports && strcmp(transports, "shm") == 0 && (*list == '^' || allows(pml, "ucx") || allows(pml, "cm"));
    return transports;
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

static int port_number(const char *name, int otherwise)
{
    const char *value = value_of(name, "");
    char *problem = *value ? text_parse_number(name, value, 1, UINT16_MAX, &otherwise) : NULL;
    if (problem)
        die("%s", problem);
    return otherwise;
}

static char *as_ports(const char *value UNUSED)
{
    int first = port_number("btl_tcp_port_min_v4", IPPORT_RESERVED);
    int count = port_number("btl_tcp_port_range_v4", UINT16_MAX);
    return format_text("%d-%d", first, (int)min64(first + count - 1, UINT16_MAX));
}

/* Of alternatives, as in "ssh -x : rsh" or "ssh:rsh", the first that is installed, or else the last. */
static char *as_installed_command(const char *value)
{
    const struct parameter *agent = parameters_find("plm_rsh_agent plm_ssh_agent orte_rsh_agent", "");
    if (agent && agent->value == value && agent->source < IN_ENVIRONMENT && is_in_allocation())
        return NULL; /* a file serves every job, and Open MPI too prefers the scheduler's command */
    const char *separator = strchr(value, ' ') ? " : " : ":";
    for (const char *end; (end = strstr(value, separator)); value = end + strlen(separator)) {
        value += strspn(value, " ");
        char *name = format_text("%.*s", (int)strcspn(value, " :"), value), *path = program_find(name);
        bool is_installed = path && value < end;
        free(name);
        free(path);
        if (is_installed)
            return format_text("%.*s", (int)(end - value), value);
    }
    return duplicate_text(value);
}

static bool has_long_option(const char *arguments)
{
    struct words words = {0};
    char *copy = duplicate_text(arguments);
    bool has_one = false;
    for (int i = 0, count = lines_split(copy, &words) ? words.count : 0; i < count; i++)
        has_one |= text_after(words.items[i], "--") != NULL;
    free(words.items);
    free(copy);
    return has_one;
}

/* Hydra's variables also serve srun, for which Slurm adds a word, and sites others. ssh has no long option. */
static char *as_remote_arguments(const char *value)
{
    static const char slurms[] = "--external-launcher";
    const char *command = getenv("TUTTI_REMOTE_COMMAND");
    char *text = format_text(" %s", value);
    for (char *word; (word = strstr(text, slurms));)
        memset(word, ' ', strlen(slurms));
    bool is_for_srun =
        has_long_option(text) && !*value_of("plm_rsh_args plm_ssh_args", "") && (!command || strstr(command, "ssh"));
    char *arguments = is_for_srun ? NULL : duplicate_text(text_trim(text));
    free(text);
    return arguments;
}

/* A scheduler is found without being named. */
static char *as_launcher(const char *value)
{
    if (text_is_among(value, "rsh"))
        return duplicate_text(getenv("TUTTI_REMOTE_COMMAND") ? "ssh" : "rsh");
    return text_is_among(value, "ssh fork") ? duplicate_text(value) : NULL;
}

/* Open MPI's component rsh runs ssh. */
static char *as_plm(const char *list)
{
    return allows(list, "rsh ssh") && !allows(list, "slurm tm lsf") ? duplicate_text("ssh") : NULL;
}

static char *as_host_file(const char *value)
{
    mca_requests.host_file = text_is_among(value, "none") ? NULL : value;
    return NULL;
}

static char *as_mapper(const char *name)
{
    return text_is_among(name, "seq") ? duplicate_text(name) : NULL;
}

/* As in Intel MPI, a scheduler's counts hold unless the user says otherwise. */
static char *as_per_host(const char *value)
{
    bool yields = is_in_allocation() && !is_off(value_of("", "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT"));
    return yields ? NULL : duplicate_text(value);
}

/* Among equally strong parameters, a later row wins. A row without an effect has those that other rows read, and those
 * that ask for what Tutti does anyway. */
static const struct meaning {
    const char *mca_names, *variables;
    const char *setting, *option, *policy; /* what it becomes; beside an option, a setting only beats it */
    const char *prefix;                    /* goes before the value */
    char *(*translate)(const char *value);
    const char *unless; /* the options that its own yields to; by default, itself */
} meanings[] = {
    {"btl", "", "transports", .translate = as_btl_transports},
    {"", "I_MPI_FABRICS", "transports", .translate = as_transports},
    {"", "MPIR_CVAR_NOLOCAL MPIR_CVAR_NO_LOCAL MPICH_NO_LOCAL", "transports", .prefix = "tcp", .translate = if_on},
    {"btl_vader_single_copy_mechanism btl_sm_single_copy_mechanism", "I_MPI_SHM_CMA MV2_SMP_USE_CMA MVP_SMP_USE_CMA",
     "kernel_copy", .prefix = "false", .translate = if_off},
    {"btl_tcp_if_exclude", "", "interfaces", .translate = as_exclusions},
    {"btl_tcp_if_include", "HYDRA_IFACE I_MPI_HYDRA_IFACE MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
     .setting = "interfaces"},
    {"btl_tcp_port_min_v4 btl_tcp_port_range_v4", "", "ports", .translate = as_ports},
    {"", "MPIR_CVAR_CH3_PORT_RANGE MPIR_CVAR_PORT_RANGE MPICH_PORT_RANGE MPIEXEC_PORT_RANGE I_MPI_PORT_RANGE",
     .setting = "ports", .translate = as_ports_or_any},

    {"plm_rsh_agent plm_ssh_agent orte_rsh_agent",
     "HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", "remote_command",
     .translate = as_installed_command},
    {"plm_rsh_args plm_ssh_args",
     "HYDRA_LAUNCHER_EXTRA_ARGS HYDRA_LAUNCH_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "remote_arguments",
     .translate = as_remote_arguments},
    {"plm", "", .option = "-launcher", .translate = as_plm},
    {"", "HYDRA_LAUNCHER HYDRA_BOOTSTRAP I_MPI_HYDRA_BOOTSTRAP", .option = "-launcher", .translate = as_launcher},
    {"", "I_MPI_HYDRA_BRANCH_COUNT", "fan_out", .option = "-branch-count"},
    {"plm_rsh_no_tree_spawn plm_ssh_no_tree_spawn", "", "fan_out", .prefix = "2147483647", .translate = if_on},
    {"", "HYDRA_HOST_FILE", .policy = "by_line", .prefix = "1", .translate = if_on},
    {"orte_default_hostfile prte_default_hostfile", "HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", .translate = as_host_file},

    {"", "MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT I_MPI_MPIEXEC_TIMEOUT", .option = "--timeout"},
    {"orte_startup_timeout prte_startup_timeout", "I_MPI_JOB_STARTUP_TIMEOUT", .setting = "launch_timeout",
     .translate = as_time_limit},
    {"", "MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT MPIR_CVAR_CH3_COMM_CONNECT_TIMEOUT", .setting = "connect_timeout"},
    {"orte_abort_on_non_zero_status", "", .option = "--runtime-options", .prefix = "error-nonzero-status=false",
     .translate = if_off, .unless = "--runtime-options=error-nonzero-status"},
    {"mpi_ft_enable prte_enable_ft prte_enable_recovery orte_enable_recovery", "MPIR_CVAR_ENABLE_FT MPICH_ENABLE_FT",
     .setting = "fault_tolerance"},
    {"ess_base_forward_signals", "", .option = "--forward-signals"},
    {"orte_fork_agent prte_exec_agent", "", .option = "--exec-agent"},
    {"", "I_MPI_GTOOL", .option = "-gtool"},
    {"", "MPIEXEC_UNIVERSE_SIZE", .option = "-usize"},
    {"", "HYDRA_ENV", .option = "-genvnone", .translate = if_off, .unless = "-genvall -genvlist -genvnone"},

    {"rmaps", "", .policy = "map_by", .translate = as_mapper},
    {"rmaps_base_bynode", "", .policy = "map_by", .prefix = "node", .translate = if_on},
    {"rmaps_base_bycore", "", .policy = "map_by", .prefix = "core", .translate = if_on},
    {"rmaps_base_mapping_policy rmaps_default_mapping_policy", "HYDRA_MAPPING", .policy = "map_by"},
    {"rmaps_base_ranking_policy rmaps_default_ranking_policy", "", .policy = "rank_by"},
    {"rmaps_ppr_pattern", "", .policy = "ppr"},
    {"rmaps_ppr_pernode", "", .policy = "per_host", .prefix = "1", .translate = if_on},
    {"rmaps_ppr_n_pernode", "", .policy = "per_host", .translate = if_chosen},
    {"", "I_MPI_PERHOST", .policy = "per_host", .translate = as_per_host},
    {"rmaps_ppr_n_persocket", "", .policy = "per_package", .translate = if_chosen},
    {"orte_set_default_slots prte_set_default_slots", "", .policy = "default_slots", .translate = if_chosen},
    {"orte_rankfile rmaps_rank_file_path", "", .policy = "rank_file"},
    {"rmaps_rank_file_physical", "", .policy = "physical"},
    {"rmaps_base_no_oversubscribe", "", .policy = "no_oversubscribe"},
    {"rmaps_base_no_schedule_local", "", .policy = "no_local"},
    {"rmaps_base_inherit rmaps_default_inherit", "", .policy = "inherit"},
    {"rmaps_dist_device", "", .policy = "device"},

    {"hwloc_base_bind_to_core", "", .policy = "bind_to", .prefix = "core", .translate = if_on},
    {"hwloc_base_bind_to_socket", "", .policy = "bind_to", .prefix = "package", .translate = if_on},
    {"hwloc_base_binding_policy hwloc_default_binding_policy", "HYDRA_BINDING", .policy = "bind_to"},
    {"rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", "", .policy = "width", .translate = if_chosen},
    {"hwloc_base_cpu_set hwloc_base_cpu_list hwloc_default_cpu_list", "", .policy = "cpu_set"},
    {"hwloc_base_use_hwthreads_as_cpus hwloc_default_use_hwthread_cpus", "", .policy = "use_threads"},
    {"", "HYDRA_MEMBIND", .policy = "membind"},
    {"", "I_MPI_PIN MV2_ENABLE_AFFINITY MVP_ENABLE_AFFINITY", .policy = "pin"},
    {"", "I_MPI_PIN_DOMAIN", .policy = "pin_domain"},
    {"", "I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS", .policy = "pin_list"},
    {"", "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", .policy = "pin_exclude"},
    {"", "I_MPI_PIN_ORDER", .policy = "pin_order"},
    {"", "I_MPI_PIN_CELL", .policy = "pin_cell"},
    {"", "MV2_CPU_MAPPING MVP_CPU_MAPPING", .policy = "cpu_mapping"},
    {"", "MV2_CPU_BINDING_POLICY MVP_CPU_BINDING_POLICY", .policy = "cpu_policy"},
    {"", "MV2_CPU_BINDING_LEVEL MVP_CPU_BINDING_LEVEL", .policy = "cpu_level"},
    {"hwloc_base_report_bindings", "HYDRA_TOPO_DEBUG MV2_SHOW_CPU_BINDING MVP_SHOW_CPU_BINDING", .policy = "report",
     .prefix = "1", .translate = if_on},

    {"orte_tag_output", "", .option = "--tag-output", .translate = if_on},
    {"orte_timestamp_output", "", .option = "--timestamp-output", .translate = if_on},
    {"orte_xml_output", "", .option = "--xml", .translate = if_on},
    {"orte_output_filename", "", .option = "--output-filename"},
    {"iof_base_redirect_app_stderr_to_stdout", "", .option = "--merge-stderr-to-stdout", .translate = if_on},
    {"output", "", .option = "--output", .unless = "--output --tag-output --output-filename"},
    {"orte_ess_base_stream_buffering ess_base_stream_buffering ompi_stream_buffering", "",
     .option = "--stream-buffering", .translate = as_buffering},
    {"rmaps_base_display_map rmaps_base_display_devel_map", "", .option = "--display-map", .translate = if_on},
    {"orte_display_alloc", "", .option = "--display-allocation", .translate = if_on},
    {"display", "", .option = "--display"},
    {"orte_execute_quiet", "", .option = "--quiet", .translate = if_on},
    {"plm_base_verbose btl_base_verbose", "HYDRA_DEBUG I_MPI_DEBUG I_MPI_HYDRA_DEBUG", .option = "-v",
     .translate = if_on},

    {"pml mtl mca_base_env_list mca_base_env_list_delimiter mca_base_envar_file_prefix mca_base_param_file_prefix "
     "mca_base_param_files mca_param_files rmaps_base_oversubscribe rmaps_base_byslot mpi_yield_when_idle "
     "orte_keep_fqdn_hostnames prte_keep_fqdn_hostnames plm_rsh_num_concurrent plm_ssh_num_concurrent plm_slurm_args",
     .variables = "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT"},
    /* What these switch on is always on. */
    {"opal_cuda_support mpi_cuda_support opal_warn_on_missing_libcuda mpi_warn_on_missing_libcuda", .variables = ""},
};

void mca_set(const char *name, const char *value)
{
    char *assignment = format_text("%s=%s", name, value);
    settings_export(assignment);
    free(assignment);
}

void mca_take_environment(void)
{
    for (char **variable = environ; *variable; variable++)
        parameters_add_variable(*variable, IN_ENVIRONMENT);
}

void mca_take_parameter(const char *name, const char *value)
{
    parameters_add_mca(name, value, ON_COMMAND_LINE);
}

void mca_take_assignment(const char *assignment)
{
    parameters_add_variable(assignment, ON_COMMAND_LINE);
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *variable = setting_variable(setting);
        const char *rest = text_after(assignment, variable);
        if (rest && *rest == '=')
            mca_set(setting->name, rest + 1);
        free(variable);
    }
}

void mca_take_file(const char *paths)
{
    parameters_read_files(paths, ",", IN_NAMED_FILE, true);
}

void mca_take_remote_arguments(const char *text)
{
    append_text(&own_arguments, "%s ", text);
}

/* Some parameters name files or variables, which can hold further parameters. Such a file stops no job: it may be meant
 * for another host or folder. */
static void take_indirect(void)
{
    const char *user_files = value_of("mca_base_param_files mca_param_files", "");
    if (!*user_files)
        parameters_read_user_files();
    else if (!text_is_among(user_files, "none"))
        parameters_read_files(user_files, ",:", IN_USER_FILE, false);
    parameters_read_files(value_of("mca_base_param_file_prefix", ""), ",:", IN_NAMED_FILE, false);
    parameters_read_files(value_of("mca_base_envar_file_prefix", ""), ",", IN_NAMED_FILE, false);

    const struct parameter *list = parameters_find("mca_base_env_list", "");
    const char *delimiter = value_of("mca_base_env_list_delimiter", "");
    if (strlen(delimiter) > 1)
        die("mca_base_env_list_delimiter takes one character, not '%s'", delimiter);
    char *copy = duplicate_text(list ? list->value : ""), *rest = copy;
    for (char *variable; list && (variable = lines_next_word(&rest, *delimiter ? delimiter : ";"));)
        parameters_export(variable + strspn(variable, " "), list->source);
    free(copy);
    for (const struct parameter *next = parameters; next; next = next->next)
        if (next->is_exported) {
            char *assignment = format_text("%s=%s", next->name, next->value);
            words_add(&mca_requests.assignments, assignment);
            parameters_add_variable(assignment, next->source);
        }
}

/* A setting on the command line beats every parameter, and one in the environment those that are not on it. */
static bool is_outranked(const struct parameter *parameter, const char *setting)
{
    char *variable = setting_variable(&(struct setting){.name = setting});
    const char *now = getenv(variable), *at_start = value_of("", variable);
    bool is_from_command_line = now != at_start;
    for (const struct parameter *next = parameters; next; next = next->next)
        is_from_command_line |= next->source == ON_COMMAND_LINE && strcmp(next->name, variable) == 0;
    free(variable);
    return now && *now && (is_from_command_line || parameter->source < ON_COMMAND_LINE);
}

/* In a rank of Open MPI 4 or 5, the environment has that launcher's own parameters, and its options for that job. */
static bool is_of_outer_job(const struct parameter *parameter)
{
    return parameter->is_mca && parameter->source == IN_ENVIRONMENT &&
           (getenv("OMPI_MCA_orte_local_daemon_uri") || getenv("PRTE_LAUNCHED"));
}

static void change_setting(const char *name, const char *value, const struct parameter *origin)
{
    const struct setting *setting = setting_table;
    while (strcmp(setting->name, name) != 0)
        setting++;
    if (!setting_change(setting, value))
        die("%s takes %s, not '%s'", origin->name, setting_accepted_text(setting), origin->value);
    mca_set(name, value);
}

/* Returns how many options it has written. */
static int apply(const struct meaning *meaning, const struct parameter *parameter, struct mca_option *option)
{
    char *translated = meaning->translate ? meaning->translate(parameter->value) : duplicate_text(parameter->value);
    char *value = translated ? format_text("%s%s", meaning->prefix ? meaning->prefix : "", translated) : NULL;
    free(translated);
    if (value && meaning->option) {
        *option = (struct mca_option){parameter->name, meaning->option, value, meaning->unless};
        return 1;
    }
    if (value && meaning->setting)
        change_setting(meaning->setting, value, parameter);
    if (value && meaning->policy)
        policy_suggest(meaning->policy, parameter->name, value);
    free(value);
    return 0;
}

const struct mca_option *mca_resolve(void)
{
    static struct mca_option options[COUNT_OF(meanings) + 1];
    const struct parameter *chosen[COUNT_OF(meanings)];
    take_indirect();
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        chosen[i] = parameters_find(meanings[i].mca_names, meanings[i].variables);
        if (chosen[i] &&
            (meanings[i].setting ? is_outranked(chosen[i], meanings[i].setting) : is_of_outer_job(chosen[i])))
            chosen[i] = NULL;
    }
    struct mca_option *end = options;
    for (enum parameter_source source = IN_USER_FILE; source <= ON_COMMAND_LINE; source++)
        for (size_t i = 0; i < COUNT_OF(meanings); i++)
            if (chosen[i] && chosen[i]->source == source)
                end += apply(&meanings[i], chosen[i], end);
    if (own_arguments) { /* of two values, ssh takes the first */
        const char *others = getenv("TUTTI_REMOTE_ARGUMENTS");
        append_text(&own_arguments, "%s", others ? others : "");
        mca_set("remote_arguments", own_arguments);
    }
    return options;
}

void mca_restore_network(void)
{
    if (may_restore_network && settings.transports == TRANSPORT_SHM)
        mca_set("transports", "shm,tcp,fabric");
}

void mca_report_ignored(void)
{
    char ignored[DIAGNOSTIC_MAX / 2] = "";
    for (const struct parameter *next = parameters; next; next = next->next) {
        bool is_ignored = next->is_mca && next->source != IN_USER_FILE && !is_of_outer_job(next) &&
                          !text_is_among(next->name, ignored);
        for (size_t i = 0; is_ignored && i < COUNT_OF(meanings); i++)
            is_ignored = !text_is_among(next->name, meanings[i].mca_names);
        size_t length = strlen(ignored);
        if (is_ignored)
            (void)snprintf(ignored + length, sizeof ignored - length, "%s%s", length ? " " : "", next->name);
    }
    if (*ignored)
        report("these MCA parameters mean nothing to Tutti, and are ignored: %s", ignored);
}
