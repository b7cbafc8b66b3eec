/* The table of settings, and how their values are read from the files and the environment. */
#include "base/settings.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/tree.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "TUTTI_"

HOT_DATA struct settings settings;

const struct setting setting_table[] = {
    {"spin_time", SETTING_INTEGER, &settings.spin_time, "4000", "Microseconds that a wait spins before it sleeps.",
     NULL},
    {"kernel_copy", SETTING_BOOL, &settings.kernel_copy, "true",
     "Whether large messages within a host may be copied with process_vm_readv and process_vm_writev.", NULL},
    {"async_progress", SETTING_BOOL, &settings.async_progress, "true",
     "Whether a thread goes on with nonblocking sends, receives and collectives while the program computes.", NULL},
    {"shared_heap", SETTING_BYTES, &settings.shared_heap, "1G",
     "At most how much of a rank's memory from MPI_Alloc_mem the other ranks of its host can map.", NULL},
    {"unexpected_limit", SETTING_BYTES, &settings.unexpected_limit, "32M",
     "How much a rank holds of messages that it has not received yet, before senders wait.", NULL},
    {"transports", SETTING_SET, &settings.transports, "shm,tcp,fabric",
     "The transports that may be used. Beside tcp, fabric is tried only where there is a device for it.",
     (const char *const[]){"shm", "tcp", "fabric", NULL}},
    {"encrypt", SETTING_CHOICE, &settings.encrypt, "true",
     "Whether TCP is encrypted. A connection is plain only if both ends say false. With required the fabric, which "
     "is never encrypted, is not used.",
     (const char *const[]){"true", "false", "required", NULL}},
    {"interfaces", SETTING_TEXT, settings.interfaces, "",
     "The interfaces that TCP and the fabric may use, by name (ib*, mlx5_0) or network (10.0.0.0/8), with commas "
     "between. ^ excludes one.",
     NULL},
    {"ports", SETTING_PORTS, &settings.ports, "0", "The TCP ports that ranks may listen on. With 0 the kernel chooses.",
     NULL},
    {"remote_command", SETTING_TEXT, settings.remote_command, "auto",
     "The command, with its options, that mpiexec reaches other hosts with. With auto, the scheduler's, or else ssh.",
     NULL},
    {"remote_arguments", SETTING_TEXT, settings.remote_arguments, "",
     "Further arguments for the remote command, unless that is a scheduler's. Quotes group words.", NULL},
    {"fan_out", SETTING_INTEGER, &settings.fan_out, "32", "How many other hosts each host starts.", NULL},
    {"launch_timeout", SETTING_INTEGER, &settings.launch_timeout, "30",
     "Seconds that a host has to answer when a job starts. 0 is no limit.", NULL},
    {"bind", SETTING_BOOL, &settings.bind, "true", "Whether mpiexec binds each rank to its share of the CPUs.", NULL},
    {"crowded", SETTING_CHOICE, &settings.oversubscribed, "auto",
     "Whether ranks must share CPUs, and so yield rather than spin. With auto, if they outnumber the CPUs or the "
     "quota.",
     (const char *const[]){"auto", "yes", "no", NULL}},
    {"fault_tolerance", SETTING_BOOL, &settings.fault_tolerance, "false",
     "Whether the job goes on when ranks die. Calls that need a dead rank then fail with MPIX_ERR_PROC_FAILED.", NULL},
    {"check", SETTING_CHOICE, &settings.check, "false",
     "Whether to look for mistakes in the program's use of MPI. With strict, a job that has any ends with status 71.",
     (const char *const[]){"false", "true", "strict", NULL}},
    {"deadlock", SETTING_CHOICE, &settings.deadlock, "end",
     "Whether mpiexec ends a job that can never go on, or only reports it.",
     (const char *const[]){"end", "report", NULL}},
    {"stall_time", SETTING_INTEGER, &settings.stall_time, "60",
     "Seconds that all ranks, or all but one, may wait with no message moving before that is reported. 0 is never.",
     NULL},
    {"backtrace", SETTING_BOOL, &settings.backtrace, "true",
     "Whether MPI_Init sets a handler for crashes that the program does not handle, so that mpiexec can show where.",
     NULL},
    {"report", SETTING_BOOL, &settings.report, "false",
     "Whether mpiexec ends with a profile of the job, as with --report.", NULL},
    {"redirect", SETTING_CHOICE, &settings.redirect, "auto",
     "Whether mpiexec points programs built for another MPI at Tutti. With auto it leaves out those that mpicc has "
     "linked.",
     (const char *const[]){"auto", "always", "never", NULL}},
    {"criu", SETTING_TEXT, settings.criu, "",
     "The program that makes the images for checkpoints. If empty, criu is looked for in PATH and the sbin folders. "
     "With none, jobs cannot be saved, and ranks have no thread for that.",
     NULL},
    {"initial_errhandler", SETTING_CHOICE, &settings.initial_errhandler, "mpi_errors_are_fatal",
     "The error handler before MPI_Init, and the first of the predefined communicators.",
     (const char *const[]){"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return", NULL}},
    {"server", SETTING_TEXT, settings.server, "",
     "The `tutti server` where groups and published names meet: its address, or file:PATH.", NULL},
    {"group", SETTING_TEXT, settings.group, "",
     "The name under which processes that no launcher started form one world.", NULL},
    {"group_size", SETTING_INTEGER, &settings.group_size, "0", "How many processes the group has.", NULL},
    {"group_rank", SETTING_TEXT, settings.group_rank, "",
     "This process's rank in the group. Without it, it gets a free one.", NULL},
    {"group_timeout", SETTING_INTEGER, &settings.group_timeout, "600",
     "Seconds that a process waits for the rest of its group. 0 is no limit.", NULL},
    {"connect_timeout", SETTING_INTEGER, &settings.connect_timeout, "3600",
     "Seconds that MPI_Comm_connect waits to be accepted, if it has no info key timeout. 0 is no limit.", NULL},
    {0},
};

/* Variables with the prefix that are not settings: the wrappers', and what mpiexec tells a rank. */
static const char *const other_variables[] = {"ABI",  "CC",         "CXX",        "FC",       "AGENT", "RANK",
                                              "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "PMI_PORT", NULL};
/* Even entries mean false, and odd ones true. */
static const char *const truth_words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
static const char byte_units[] = "KMG";

static enum setting_origin origins[COUNT_OF(setting_table)];

static int index_of(const char *word, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(word, words[i]) == 0)
            return i;
    return -1;
}

static bool parse_bytes(const char *text, int64_t *bytes)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || number < 0)
        return false;
    end += strspn(end, " ");
    const char *unit = *end ? strchr(byte_units, toupper((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - byte_units + 1) : 0;
    if (index_of(end + (unit != NULL), (const char *const[]){"", "B", unit ? "iB" : NULL, NULL}) < 0 ||
        number > (INT64_MAX / 2) >> shift)
        return false;
    *bytes = number << shift;
    return true;
}

static bool parse_set(char *text, const char *const *choices, unsigned *set)
{
    *set = 0;
    for (char *rest, *word = strtok_r(text, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        int index = index_of(word, choices);
        if (index < 0)
            return false;
        *set |= 1U << index;
    }
    return *set != 0;
}

static bool parse_ports(char *text, struct port_range *range)
{
    int64_t first, last;
    char *second = strpbrk(text, "-:");
    if (second)
        *second++ = '\0';
    if (!text_to_integer(text_trim(text), second != NULL, UINT16_MAX, &first) ||
        !text_to_integer(text_trim(second ? second : text), first, UINT16_MAX, &last))
        return false;
    *range = (struct port_range){(int)first, (int)last};
    return true;
}

static bool parse(const struct setting *setting, const char *text)
{
    char copy[SETTING_TEXT_BYTES];
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return false;
    if (setting->type == SETTING_TEXT)
        return memcpy(setting->value, copy, strlen(copy) + 1);
    if (setting->type == SETTING_SET)
        return parse_set(copy, setting->choices, setting->value);
    if (setting->type == SETTING_PORTS)
        return parse_ports(copy, setting->value);
    if (setting->type == SETTING_INTEGER)
        return text_to_integer(text, 0, INT_MAX, setting->value);
    if (setting->type == SETTING_BYTES)
        return parse_bytes(text, setting->value);
    int truth = index_of(text, truth_words); /* a choice of true or false takes their synonyms too */
    int index = setting->type == SETTING_BOOL ? truth : index_of(text, setting->choices);
    if (index < 0 && truth >= 0)
        index = index_of(truth_words[truth % 2], setting->choices);
    if (index < 0)
        return false;
    if (setting->type == SETTING_BOOL)
        *(bool *)setting->value = index % 2;
    else
        *(int *)setting->value = index;
    return true;
}

/* Returns NULL, or what is wrong. */
static char *assign(const struct setting *setting, const char *text, enum setting_origin origin)
{
    if (parse(setting, text)) {
        origins[setting - setting_table] = origin;
        return NULL;
    }
    return format_text("the setting %s cannot be '%s'; it takes %s", setting->name, text,
                       setting_accepted_text(setting));
}

static void refuse_if(const char *problem, const char *where)
{
    if (problem)
        die("%s: %s", where, problem);
}

bool setting_change(const struct setting *setting, const char *text)
{
    struct settings before = settings;
    if (parse(setting, text))
        return true;
    settings = before;
    return false;
}

static const struct setting *nearest(const char *name)
{
    const struct setting *best = setting_table;
    for (const struct setting *setting = best; setting->name; setting++)
        if (text_distance(name, setting->name) < text_distance(name, best->name))
            best = setting;
    return best;
}

/* Splits "name = value" in place, or returns what is wrong. The name may be spelt like its variable. */
static char *split_assignment(char *assignment, const struct setting **setting, const char **value)
{
    char *equals = strchr(assignment, '=');
    if (!equals)
        return format_text("'%.200s' is not of the form name=value", assignment);
    *equals = '\0';
    const char *name = text_trim(assignment);
    if (strncasecmp(name, PREFIX, strlen(PREFIX)) == 0)
        name += strlen(PREFIX);
    *setting = nearest(name);
    *value = lines_value(equals + 1);
    if (strcasecmp(name, (*setting)->name) == 0)
        return NULL;
    if (!text_is_close(name, (*setting)->name))
        return format_text("there is no setting '%.200s'; `tutti info` lists them all", name);
    return format_text("there is no setting '%.200s'; the nearest is %s, and `tutti info` lists them all", name,
                       (*setting)->name);
}

static char *take_line(char *line, void *origin)
{
    const struct setting *setting = NULL;
    const char *value = NULL;
    line[strcspn(line, "#")] = '\0';
    line = text_trim(line);
    if (!*line)
        return NULL;
    char *problem = split_assignment(line, &setting, &value);
    return problem ? problem : assign(setting, value, *(enum setting_origin *)origin);
}

static void read_file(enum setting_origin origin)
{
    char *path = settings_file(origin);
    /* A file in an unreadable folder counts as missing: after su, HOME often names another user's home. */
    if (path && access(path, F_OK) == 0)
        refuse_if(lines_read(path, take_line, &origin), "settings");
    free(path);
}

void settings_load(void)
{
    static bool loaded;
    if (loaded)
        return;
    loaded = true;
    for (const struct setting *setting = setting_table; setting->name; setting++)
        refuse_if(assign(setting, setting->default_text, FROM_DEFAULT), "the default");
    read_file(FROM_SITE_FILE);
    read_file(FROM_USER_FILE);
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *variable = setting_variable(setting);
        const char *text = getenv(variable);
        if (text && *text)
            refuse_if(assign(setting, text, FROM_ENVIRONMENT), variable);
        free(variable);
    }
}

static void take_assignment(const char *assignment, bool exports)
{
    char *copy = duplicate_text(assignment);
    const struct setting *setting = NULL;
    const char *value = NULL;
    refuse_if(split_assignment(copy, &setting, &value), "--set");
    refuse_if(assign(setting, value, FROM_ENVIRONMENT), "--set");
    char *variable = setting_variable(setting);
    if (exports)
        setenv(variable, value, 1);
    free(variable);
    free(copy);
}

void settings_export(const char *assignment)
{
    take_assignment(assignment, true);
}

void settings_assign(const char *assignment)
{
    take_assignment(assignment, false);
}

void settings_report_unknown(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) != 0)
            continue;
        char *variable = format_text("%.*s", (int)strcspn(*entry, "="), *entry);
        const char *name = variable + strlen(PREFIX);
        char *suggestion = setting_variable(nearest(name));
        bool is_close = text_is_close(name, suggestion + strlen(PREFIX));
        if (strcmp(variable, suggestion) != 0 && index_of(name, other_variables) < 0 && !text_after(name, "INFO_"))
            report("%s is not a setting and has no effect; %s%s", variable,
                   is_close ? "the nearest is " : "`tutti info` lists the settings", is_close ? suggestion : "");
        free(suggestion);
        free(variable);
    }
}

enum setting_origin setting_origin(const struct setting *setting)
{
    return origins[setting - setting_table];
}

char *settings_file(enum setting_origin origin)
{
    if (origin == FROM_SITE_FILE)
        return tree_path("etc/tutti.conf");
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    if (config && *config)
        return format_text("%s/tutti.conf", config);
    return home ? format_text("%s/.config/tutti.conf", home) : NULL;
}

char *setting_variable(const struct setting *setting)
{
    char *variable = format_text(PREFIX "%s", setting->name);
    for (char *letter = variable; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z') /* toupper follows the program's locale */
            *letter = (char)(*letter - 'a' + 'A');
    return variable;
}

static char *set_text(const char *const *choices, unsigned set)
{
    char *text = duplicate_text("");
    for (int i = 0; choices[i]; i++)
        if (set & 1U << i)
            append_text(&text, "%s%s", *text ? "," : "", choices[i]);
    return text;
}

char *setting_value_text(const struct setting *setting)
{
    const struct port_range *range = setting->value;
    if (setting->type == SETTING_PORTS)
        return range->first == range->last ? format_text("%d", range->first)
                                           : format_text("%d-%d", range->first, range->last);
    if (setting->type == SETTING_TEXT)
        return duplicate_text(setting->value);
    if (setting->type == SETTING_SET)
        return set_text(setting->choices, *(unsigned *)setting->value);
    if (setting->type == SETTING_BOOL)
        return duplicate_text(truth_words[*(bool *)setting->value]);
    if (setting->type == SETTING_CHOICE)
        return duplicate_text(setting->choices[*(int *)setting->value]);
    int64_t number = *(int64_t *)setting->value;
    char unit[2] = "";
    if (setting->type == SETTING_BYTES)
        for (const char *next = byte_units; *next && number && number % 1024 == 0; number /= 1024)
            unit[0] = *next++;
    return format_text("%" PRId64 "%s", number, unit);
}

char *setting_accepted_text(const struct setting *setting)
{
    if (setting->type == SETTING_BOOL)
        return duplicate_text("true or false");
    if (setting->type == SETTING_INTEGER)
        return format_text("a whole number from 0 to %d", INT_MAX);
    if (setting->type == SETTING_BYTES)
        return duplicate_text("a number of bytes, which may end in K, M or G");
    if (setting->type == SETTING_TEXT)
        return format_text("up to %d characters", SETTING_TEXT_BYTES - 1);
    if (setting->type == SETTING_PORTS)
        return duplicate_text("a port, or a range such as 50000-50100");
    char *text = format_text("%s%s", setting->type == SETTING_SET ? "a list of " : "", setting->choices[0]);
    for (const char *const *choice = setting->choices + 1; *choice; choice++)
        append_text(&text, "%s%s", choice[1] ? ", " : " or ", *choice);
    return text;
}
