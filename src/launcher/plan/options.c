/* The command line of mpiexec: one table gives the spellings, the meanings and the help. */
#include "launcher/plan/options.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "launcher/plan/mca_compatibility.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* As much as the kernel allows one argument. */
enum { LIST_BYTES_MAX = 128 << 10 };

struct parser {
    struct options options;
    struct program_options program; /* the one whose command is still to come */
    char **rest;
    const struct option *option; /* the one being applied */
    const char *typed;
    bool in_file;
};

struct option {
    const char *names; /* each is taken with one dash or two, since the dialects differ */
    char *(*apply)(struct parser *parser, const char *value);
    size_t field;
    const char *value; /* NULL: it takes none */
    const char *fixed; /* the value that `apply` gets if the option takes none */
    const char *help;  /* NULL: it is only in the manual */
};

static char *own(struct parser *parser, char *memory)
{
    words_add(&parser->options.owned, memory);
    return memory;
}

static void *field_of(struct parser *parser)
{
    return (char *)parser + parser->option->field;
}

static char *problem_unless(const struct parser *parser, bool valid, const char *form, const char *value)
{
    return valid ? NULL : format_text("%s takes %s, not '%s'", parser->typed, form, value);
}

/* From here to the table, each function applies an option, and returns NULL or a message. */

static char *set_between(struct parser *parser, const char *value, int least, int most)
{
    return text_parse_number(parser->typed, value, least, most, field_of(parser));
}

static char *set_count(struct parser *parser, const char *value)
{
    return set_between(parser, value, 1, RANKS_MAX);
}

static char *set_seconds(struct parser *parser, const char *value)
{
    return set_between(parser, strcmp(value, "-1") == 0 ? "0" : value, 0, INT_MAX);
}

static char *set_universe(struct parser *parser, const char *value)
{
    return text_is_among(value, "system infinite") ? NULL : set_between(parser, value, 1, INT_MAX);
}

static char *set_input(struct parser *parser, const char *value)
{
    parser->options.output.input_rank = PLAN_INPUT_NONE;
    return text_is_among(value, "none") ? NULL : set_between(parser, value, 0, RANKS_MAX - 1);
}

static char *set_flag(struct parser *parser, const char *value UNUSED)
{
    *(int *)field_of(parser) = true;
    return NULL;
}

static char *set_text(struct parser *parser, const char *value)
{
    *(const char **)field_of(parser) = value;
    return NULL;
}

static char *extend_list(struct parser *parser, const char *value)
{
    const char *list = *(const char **)field_of(parser);
    if (!list)
        return set_text(parser, value);
    if (strlen(list) + strlen(value) >= LIST_BYTES_MAX)
        return format_text("the list of %s is longer than the limit of %d bytes", parser->typed, LIST_BYTES_MAX);
    char *longer = format_text("%s,%s", list, value);
    set_text(parser, longer);
    /* Frees the shorter list, or memory would grow quadratically. */
    for (int i = parser->options.owned.count - 1; i >= 0; i--)
        if (parser->options.owned.items[i] == list) {
            free(parser->options.owned.items[i]);
            parser->options.owned.items[i] = longer;
            return NULL;
        }
    own(parser, longer);
    return NULL;
}

#define PLACING(key)                                                            \
    static char *key(struct parser *parser, const char *value)                  \
    {                                                                           \
        return policy_set(&parser->options.policy, #key, parser->typed, value); \
    }
PLACING(map_by)
PLACING(rank_by)
PLACING(bind_to)
PLACING(cpu_set)
PLACING(per_host)
PLACING(per_package)
PLACING(width)
PLACING(rank_file)
PLACING(binding)
PLACING(membind)

static char *set_machine_file(struct parser *parser, const char *value)
{
    parser->program.host_file = value;
    return policy_set(&parser->options.policy, "by_line", parser->typed, "1");
}

static char *output_folder(struct parser *parser, const char *value)
{
    static const char files[] = "/1/rank.%r/%s";
    char *pattern = own(parser, allocate(2 * strlen(value) + sizeof files, 1)), *end = pattern;
    for (const char *next = value; *next; next++) {
        if (*next == '%')
            *end++ = '%';
        *end++ = *next;
    }
    memcpy(end, files, sizeof files);
    struct plan_output *output = &parser->options.output;
    output->files[0] = output->files[1] = pattern;
    output->also_console = true;
    return problem_unless(parser, *value, "a folder", value);
}

static char *take_second(struct parser *parser, const char **second)
{
    *second = *parser->rest;
    parser->rest += *second != NULL;
    return *second ? NULL : format_text("%s needs a name and a value", parser->typed);
}

static char *assign(struct parser *parser, struct program_options *program, const char *assignment)
{
    words_add(&program->assignments, assignment);
    if (program == &parser->options.all)
        mca_take_assignment(assignment);
    return problem_unless(parser, *assignment != '=', "a variable's name", assignment);
}

/* Hydra takes NAME VALUE, and also NAME=VALUE. */
static char *set_variable(struct parser *parser, const char *name)
{
    if (strchr(name, '='))
        return assign(parser, field_of(parser), name);
    const char *value;
    char *problem = take_second(parser, &value);
    return problem ? problem : assign(parser, field_of(parser), own(parser, format_text("%s=%s", name, value)));
}

static char *export_variable(struct parser *parser, const char *name)
{
    struct program_options *program = parser->options.program_count ? &parser->program : &parser->options.all;
    if (strchr(name, '='))
        return assign(parser, program, name);
    const char *value = getenv(name);
    return value ? assign(parser, program, own(parser, format_text("%s=%s", name, value))) : NULL;
}

static char *set_parameter(struct parser *parser, const char *name)
{
    const char *value;
    char *problem = take_second(parser, &value);
    if (!problem)
        mca_take_parameter(name, value);
    return problem;
}

static char *set_setting(struct parser *parser, const char *value)
{
    mca_set(parser->option->fixed, value);
    return NULL;
}

static char *export_setting(struct parser *parser UNUSED, const char *assignment)
{
    settings_export(assignment);
    return NULL;
}

static char *set_launcher(struct parser *parser, const char *value)
{
    parser->options.all_here = text_is_among(value, "fork");
    mca_requests.wants_ssh = text_is_among(value, "ssh");
    if (text_is_among(value, "rsh"))
        mca_set("remote_command", "rsh");
    return problem_unless(parser, text_is_among(value, "ssh rsh fork slurm sge pbs lsf"),
                          "ssh, rsh, fork, slurm, sge, pbs or lsf", value);
}

static char *accept_only(struct parser *parser UNUSED, const char *value UNUSED)
{
    return NULL;
}

static char *read_programs(struct parser *parser, const char *path);

#define JOB(member) offsetof(struct parser, options.member)
#define PROGRAM(member) offsetof(struct parser, program.member)

static const struct option table[] = {
    {"-n -np -c", set_count, PROGRAM(ranks), "N", .help = "start N ranks (default: one per slot or core)"},
    {"-ppn -N --npernode -perhost", per_host, .value = "N", .help = "put N ranks on each host"},
    {"--pernode", per_host, .fixed = "1"},
    {"--npersocket", per_package, .value = "N"},
    {"-f -machinefile", set_machine_file, .value = "FILE"},
    {"-binding", binding, .value = "HOW"},
    {"-membind", membind, .value = "HOW"},
    {"-hostfile", set_text, PROGRAM(host_file), "FILE", .help = "lines of HOST[:N] or HOST slots=N"},
    {"-host -H -hosts -hostlist", extend_list, PROGRAM(host_list), "HOST[:N],...", .help = "run on these hosts"},
    {"--rankfile -rf", rank_file, .value = "FILE"},
    {"-configfile --app", read_programs, .value = "FILE"},
    {"-wdir -wd", set_text, PROGRAM(directory), "DIR", .help = "start the ranks in DIR"},
    {"-gwdir", set_text, JOB(all.directory), .value = "DIR"},
    {"-x", export_variable, .value = "NAME[=VALUE]", .help = "set a variable; also -genv NAME VALUE"},
    {"-genv", set_variable, JOB(all), .value = "NAME VALUE"},
    {"-env", set_variable, offsetof(struct parser, program), .value = "NAME VALUE"},
    {"-genvlist", extend_list, JOB(all.inherited), .value = "NAME,..."},
    {"-envlist", extend_list, PROGRAM(inherited), .value = "NAME,..."},
    {"-genvnone", set_text, JOB(all.inherited), .fixed = ""},
    {"-envnone", set_text, PROGRAM(inherited), .fixed = ""},
    {"-genvall", set_text, JOB(all.inherited), .fixed = NULL},
    {"-envall", set_flag, .field = PROGRAM(inherits_all)},
    {"--set", export_setting, .value = "NAME=VALUE", .help = "change a setting; `tutti info` lists them"},
    {"--mca --gmca --omca --prtemca --pmixmca", set_parameter, .value = "NAME VALUE"},
    {"--server --ompi-server", set_setting, .value = "URI", .fixed = "server"},
    {"-iface", set_setting, .value = "NAME", .fixed = "interfaces"},
    {"-launcher-exec -bootstrap-exec", set_setting, .value = "COMMAND", .fixed = "remote_command"},
    {"-launcher -bootstrap", set_launcher, .value = "KIND"},
    {"--map-by", map_by, .value = "WHAT", .help = "slot, node, package, core, ppr:N:node, ..."},
    {"--rank-by", rank_by, .value = "WHAT"},
    {"--bind-to", bind_to, .value = "WHAT", .help = "none, package, numa, core, hwthread, ..."},
    {"--bynode -rr", map_by, .fixed = "node"},
    {"--nooversubscribe", map_by, .fixed = ":nooversubscribe"},
    {"--cpus-per-proc --cpus-per-rank", width, .value = "N"},
    {"--use-hwthread-cpus", map_by, .fixed = ":hwtcpus"},
    {"--cpu-set --cpu-list", cpu_set, .value = "CORES"},
    {"--report-bindings", set_flag, JOB(policy.binding.report), .help = "print each rank's CPUs"},
    {"-l -prepend-rank", set_text, JOB(output.tag), .fixed = "[%r] ", .help = "start each line with its rank"},
    {"--tag-output", set_text, JOB(output.tag), .fixed = "[1,%r]<%s>:"},
    {"-prepend-pattern", set_text, JOB(output.tag), .value = "PATTERN"},
    {"-outfile-pattern -outfile", set_text, JOB(output.files[0]), .value = "PATTERN"},
    {"-errfile-pattern -errfile", set_text, JOB(output.files[1]), .value = "PATTERN"},
    {"--output-filename", output_folder, .value = "DIR", .help = "also keep each rank's output under DIR"},
    {"--stdin", set_input, JOB(output.input_rank), .value = "RANK"},
    {"--check", export_setting, .fixed = "check=true", .help = "look for mistakes in the program's use of MPI"},
    {"--timeout", set_seconds, JOB(timeout), "SECONDS", .help = "end the job after this time"},
    {"--report", export_setting, .fixed = "report=true", .help = "end with a profile of the job"},
    {"-usize", set_universe, JOB(universe_size), .value = "N"},
    {"--prefix", set_text, JOB(prefix), .value = "DIR"},
    {"--oversubscribe --allow-run-as-root --byslot", .apply = accept_only},
    {"--dry-run", set_flag, JOB(dry_run), .help = "print the placement, and start nothing"},
    {"-v --verbose", set_count, JOB(verbosity), .fixed = "1", .help = "show each step with its time; -d shows more"},
    {"-d --debug-devel", set_count, JOB(verbosity), .fixed = "2"},
    {"--version -V", set_flag, JOB(version), .help = "print the version"},
    {"--list-options", set_flag, .field = JOB(list)},
    {"--help -h", set_flag, JOB(help), .help = "print this text"},
};

static const char *without_dashes(const char *name)
{
    return name + (name[1] == '-' ? 2 : 1);
}

/* The row that has the spelling, or else NULL, with the nearest spelling in `nearest`. */
static const struct option *look_up(const char *typed, char nearest[static 32])
{
    int least = INT_MAX;
    for (const struct option *option = table; option < table + COUNT_OF(table); option++)
        for (const char *next = option->names; *next; next += strspn(next, " ")) {
            char name[32];
            next += snprintf(name, sizeof name, "%.*s", (int)strcspn(next, " "), next);
            if (strcmp(without_dashes(typed), without_dashes(name)) == 0)
                return option;
            int distance = text_distance(without_dashes(typed), without_dashes(name));
            if (distance < least)
                memcpy(nearest, name, sizeof name);
            least = (int)min64(least, distance);
        }
    return NULL;
}

static char *apply(struct parser *parser, const char *typed, const char *attached)
{
    char nearest[32];
    const struct option *option = parser->option = look_up(typed, nearest);
    parser->typed = typed;
    if (!option)
        return format_text("unknown option '%s'; the nearest is %s, and `mpiexec --help` lists the common ones", typed,
                           nearest);
    if (!option->value)
        return attached ? format_text("%s takes no value", typed) : option->apply(parser, option->fixed);
    if (!attached && !*parser->rest)
        return format_text("%s needs a value: %s %s", typed, typed, option->value);
    return option->apply(parser, attached ? attached : *parser->rest++);
}

static void take_command(struct parser *parser)
{
    parser->program.command = parser->rest;
    parser->program.policy = policy_end_program(&parser->options.policy);
    while (*parser->rest && strcmp(*parser->rest, ":") != 0)
        parser->rest++;
    if (*parser->rest)
        *parser->rest++ = NULL;
    struct options *options = &parser->options;
    if ((options->program_count & (options->program_count - 1)) == 0)
        options->programs =
            reallocate(options->programs, 2 * (size_t)options->program_count + 1, sizeof parser->program);
    options->programs[options->program_count++] = parser->program;
    parser->program = (struct program_options){0};
}

static char *take_words(struct parser *parser, char **words)
{
    char *problem = NULL;
    for (parser->rest = words; *parser->rest && !problem;) {
        const char *word = *parser->rest;
        if (strcmp(word, "--") == 0) {
            if (*++parser->rest && strcmp(*parser->rest, ":") != 0)
                take_command(parser);
        } else if (*word == '-') {
            const char *equals = strchr(*parser->rest++, '=');
            char *typed = format_text("%.*s", (int)strcspn(word, "="), word);
            problem = apply(parser, typed, equals ? equals + 1 : NULL);
            free(typed);
        } else if (strcmp(word, ":") == 0) {
            problem = duplicate_text("there is no program before ':'");
        } else {
            take_command(parser);
        }
    }
    return problem;
}

static char *take_line(char *line, void *context)
{
    struct parser *parser = context;
    struct words words = {0};
    bool closed = lines_split(own(parser, duplicate_text(line)), &words);
    if (!words.count)
        return NULL;
    own(parser, (char *)words.items);
    return closed ? take_words(parser, words.items) : duplicate_text("a quote is not closed");
}

static char *read_programs(struct parser *parser, const char *path)
{
    if (parser->in_file)
        return format_text("%s cannot be used within such a file", parser->typed);
    char **rest = parser->rest;
    parser->in_file = true;
    char *problem = lines_read(path, take_line, parser);
    parser->in_file = false;
    parser->rest = rest;
    return problem;
}

static char *take_parameters(struct parser *parser)
{
    char nearest[32], *problem = NULL;
    for (const struct mca_option *option = mca_resolve(); option->name && !problem; option++) {
        parser->typed = option->origin;
        parser->option = look_up(option->name, nearest);
        if (!parser->option->field || !*(int *)field_of(parser))
            problem = parser->option->apply(parser, parser->option->value ? option->value : parser->option->fixed);
    }
    return problem;
}

void options_parse(char **arguments, struct options *options)
{
    struct parser parser = {.options = {.policy.binding.cpu_set = "", .output = {.tag = "", .files = {"", ""}}}};
    mca_take_environment();
    char *problem = take_words(&parser, arguments);
    problem = problem ? problem : take_parameters(&parser);
    if (problem)
        die("%s", problem);
    const struct program_options *left = &parser.program;
    bool unfinished = left->ranks || left->directory || left->host_file || left->host_list || left->inherited ||
                      left->assignments.count;
    *options = parser.options;
    if ((unfinished || !options->program_count) && !options->help && !options->list && !options->version)
        die("no program to run%s; the form is: mpiexec -n N PROGRAM [ARGUMENT...]",
            options->program_count ? " after the last options" : "");
}

void options_print_list(void)
{
    for (const struct option *option = table; option < table + COUNT_OF(table); option++)
        printf("%s|%s|%s\n", option->names, option->value ? option->value : "", option->help ? option->help : "");
}

void options_print_help(void)
{
    puts("Usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n"
         "Runs an MPI job. Options take one dash or two.\n");
    for (const struct option *option = table; option < table + COUNT_OF(table); option++) {
        if (!option->help)
            continue;
        int first = (int)strcspn(option->names, " "), width = printf("  %.*s", first, option->names);
        if (option->names[first])
            width += printf(", %.*s", (int)strcspn(option->names + first + 1, " "), option->names + first + 1);
        printf(" %-*s %s\n", 25 - width, option->value ? option->value : "", option->help);
    }
    puts("\nMore options of MPICH's and Open MPI's launchers work too: see docs/mpiexec.md.");
}
