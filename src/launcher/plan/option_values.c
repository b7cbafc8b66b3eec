/* The actions of the options that concern hosts, settings, streams and the job's end. */
#include "launcher/plan/option_table.h"

#include "base/lines.h"
#include "base/settings.h"
#include "base/text.h"
#include "launcher/plan/allocation.h"
#include "launcher/plan/mca_compatibility.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

char *apply_nothing(struct parser *parser UNUSED, const char *value UNUSED)
{
    return NULL;
}

char *apply_refusal(struct parser *parser, const char *value UNUSED)
{
    return format_text("%s is not supported: %s", parser->typed, parser->option->meaning);
}

char *apply_flag(struct parser *parser, const char *value UNUSED)
{
    *(int *)parser_field(parser) = true;
    return NULL;
}

char *apply_text(struct parser *parser, const char *value)
{
    *(const char **)parser_field(parser) = value;
    return NULL;
}

char *apply_count(struct parser *parser, const char *value)
{
    return text_parse_number(parser->typed, value, 1, RANKS_MAX, parser_field(parser));
}

char *apply_longer_list(struct parser *parser, const char *value)
{
    const char *list = *(const char **)parser_field(parser);
    if (!list)
        return apply_text(parser, value);
    if (strlen(list) + strlen(value) >= OPTION_LIST_BYTES_MAX)
        return format_text("the list of %s is longer than the limit of %d bytes", parser->typed, OPTION_LIST_BYTES_MAX);
    char *longer = format_text("%s,%s", list, value);
    apply_text(parser, longer);
    /* Frees the shorter list, or memory would grow quadratically. */
    for (int i = parser->options.owned.count - 1; i >= 0; i--)
        if (parser->options.owned.items[i] == list) {
            free(parser->options.owned.items[i]);
            parser->options.owned.items[i] = longer;
            return NULL;
        }
    parser_own(parser, longer);
    return NULL;
}

char *apply_policy(struct parser *parser, const char *value)
{
    return policy_set(&parser->options.policy, parser->option->key, parser->typed, value);
}

char *apply_gpu_binding(struct parser *parser, const char *value)
{
    *(int *)parser_field(parser) = text_is_among(value, "nearest closest");
    return problem_unless(parser, text_is_among(value, "nearest closest none"), "nearest or none", value);
}

char *apply_depth(struct parser *parser, const char *value)
{
    return text_after(value, "list:")
               ? problem_unless(parser, false, "a count; list cores in a --rankfile instead", value)
               : apply_policy(parser, value);
}

char *apply_machine_file(struct parser *parser, const char *path)
{
    parser->program.host_file = path;
    return apply_policy(parser, "1");
}

char *apply_host_ranges(struct parser *parser, const char *value)
{
    struct hosts hosts = {0};
    char *problem = node_list_parse(&hosts, value, NULL);
    for (int i = 0; !problem && i < hosts.count; i++)
        problem = apply_longer_list(parser, i ? hosts.items[i]->name
                                              : parser_own(parser, duplicate_text(hosts.items[i]->name)));
    hosts_clear(&hosts);
    return problem;
}

char *apply_universe(struct parser *parser, const char *value)
{
    return text_is_among(value, "system infinite 0")
               ? NULL
               : text_parse_number(parser->typed, value, 1, INT_MAX, parser_field(parser));
}

/* Seconds, or up to DAYS:HOURS:MINUTES:SECONDS. */
static char *parse_time(struct parser *parser, const char *value, int *result)
{
    static const int64_t factors[] = {60, 60, 24};
    char *rest = parser_own(parser, duplicate_text(strcmp(value, "-1") == 0 ? "0" : value));
    int64_t seconds = 0, unit = 1, part = 0;
    bool valid = true;
    for (size_t i = 0; valid; unit *= factors[i++]) {
        char *colon = i < COUNT_OF(factors) ? strrchr(rest, ':') : NULL;
        valid = text_to_integer(colon ? colon + 1 : rest, 0, INT_MAX, &part) && (seconds += part * unit) <= INT_MAX;
        if (!colon)
            break;
        *colon = '\0';
    }
    *result = valid ? (int)seconds : 0;
    return problem_unless(parser, valid, "seconds, or a time such as 1:30:00", value);
}

/* For a setting, if the row has a key. */
char *apply_time(struct parser *parser, const char *value)
{
    int seconds = 0;
    char *problem = parse_time(parser, value, parser->option->key ? &seconds : &parser->options.timeout);
    return problem || !parser->option->key ? problem
                                           : apply_setting(parser, parser_own(parser, format_text("%d", seconds)));
}

char *apply_interval(struct parser *parser, const char *value)
{
    return parse_time(parser, value, parser_field(parser));
}

char *apply_limit(struct parser *parser, const char *value)
{
    return text_parse_number(parser->typed, value, 0, INT_MAX, parser_field(parser));
}

char *apply_path(struct parser *parser, const char *value)
{
    apply_text(parser, value);
    return problem_unless(parser, *value && *value != '-', "a path", value);
}

char *apply_setting(struct parser *parser, const char *value)
{
    mca_set(parser->option->key, value);
    return NULL;
}

char *apply_export(struct parser *parser UNUSED, const char *assignment)
{
    settings_export(assignment);
    return NULL;
}

char *apply_fan_out(struct parser *parser, const char *value)
{
    return apply_setting(parser, text_is_among(value, "0 -1") ? "1000000" : value);
}

/* Without an equals sign, only its ending tells the page from the program. */
char *apply_report(struct parser *parser, const char *path)
{
    const char *ending = !path && *parser->rest && **parser->rest != '-' ? strrchr(*parser->rest, '.') : NULL;
    if (ending && text_is_among(ending, ".html .htm"))
        path = *parser->rest++;
    if (path && (!*path || text_is_true(path) || text_is_false(path)))
        return problem_unless(parser, false, "the name of a file, such as report.html", path);
#ifdef WITHOUT_DESCRIPTORS
    if (path)
        return format_text("this is a minimal build, whose %s writes no page; leave out the file", parser->typed);
#endif
    if (path)
        apply_text(parser, path);
    return apply_setting(parser, "true");
}

/* Intel MPI's -trace takes no file, so the next word may be the program, which must not be overwritten. */
char *apply_trace(struct parser *parser, const char *path)
{
    const char *ending = strrchr(path, '.');
    struct stat status;
    bool is_program = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IXUSR;
    if (!(ending && text_is_among(ending, ".json")) && (parser->typed[1] != '-' || is_program || *path == '-'))
        return format_text("%s needs the name of a file for the timeline, not '%s'; write --trace FILE.json, or load "
                           "a tracing library with -genv LD_PRELOAD FILE",
                           parser->typed, path);
#ifdef WITHOUT_DESCRIPTORS
    return duplicate_text("this is a minimal build, which has no --trace; use the full one");
#else
    return apply_path(parser, path);
#endif
}

/* Intel MPI's option may name its library. */
char *apply_library_check(struct parser *parser, const char *attached)
{
    parser->rest += *parser->rest && text_after(basename(*parser->rest), "lib") && strstr(*parser->rest, ".so");
    return apply_setting(parser, attached ? attached : "true");
}

char *apply_parameter(struct parser *parser, const char *first)
{
    const char *key = parser->option->key, *value = first;
    char *problem = key ? NULL : parser_take_second(parser, &value);
    if (!problem)
        mca_take_parameter(key ? key : first, value);
    return problem;
}

/* Open MPI's --tune names text. Intel MPI's names binary data for its own algorithms, or the program follows at once.
 */
char *apply_tuning(struct parser *parser, const char *attached)
{
    const char *paths = attached ? attached : *parser->rest;
    if (!paths || *paths == '-')
        return NULL;
    struct stat status;
    char start[256] = "";
    FILE *file = stat(paths, &status) == 0 && S_ISREG(status.st_mode) ? fopen(paths, "re") : NULL;
    size_t length = file ? fread(start, 1, sizeof start - 1, file) : 0;
    if (file)
        (void)fclose(file);
    if (!attached && (text_after(start, "\177ELF") || text_after(start, "#!/")) && access(paths, X_OK) == 0)
        return NULL;
    parser->rest += !attached;
    const char *extension = strrchr(paths, '.');
    bool is_binary = strlen(start) < length && !text_after(start, "\xff\xfe") && !text_after(start, "\xfe\xff");
    if (!is_binary && !(extension && text_is_among(extension, ".dat .json")))
        mca_take_file(paths);
    return NULL;
}

char *apply_launcher(struct parser *parser, const char *value)
{
    parser->options.all_here = text_is_among(value, "fork");
    mca_requests.wants_ssh = text_is_among(value, "ssh pdsh");
    if (text_is_among(value, "rsh") || strchr(value, '/')) {
        mca_set("remote_command", strchr(value, '/') ? value : "rsh");
        return NULL;
    }
    return problem_unless(parser, text_is_among(value, "ssh pdsh fork slurm srun sge qrsh pbs pbsdsh lsf blaunch"),
                          "ssh, rsh, fork, slurm, sge, pbs or lsf", value);
}

char *apply_remote_arguments(struct parser *parser, const char *value)
{
    mca_take_remote_arguments(parser_own(parser, format_text("%s%s", parser->option->fixed, value)));
    return NULL;
}

/* Refuses all values but the row's, with which the option changes nothing. A command may be given by its path. */
char *apply_default_only(struct parser *parser, const char *value)
{
    return !strchr(value, ' ') && text_is_among(basename(value), parser->option->fixed) ? NULL
                                                                                        : apply_refusal(parser, value);
}

char *apply_ranks(struct parser *parser, const char *value)
{
    apply_text(parser, value);
    return problem_unless(parser, rank_list_is_valid(value), RANK_LIST_FORM, value);
}

char *apply_input(struct parser *parser, const char *value)
{
    int64_t rank = text_is_among(value, "none") ? PLAN_INPUT_NONE : PLAN_INPUT_SEVERAL;
    text_to_integer(value, 0, RANKS_MAX - 1, &rank);
    parser->options.output.input_rank = (int)rank;
    parser->options.output.input_ranks = value;
    return problem_unless(parser, rank_list_is_valid(value), RANK_LIST_FORM, value);
}

/* -s is Intel MPI's --stdin, and Open MPI's --preload-binary. */
char *apply_input_or_preload(struct parser *parser, const char *value)
{
    if (!value && *parser->rest && rank_list_is_valid(*parser->rest))
        value = *parser->rest++;
    if (!value)
        parser->options.preloads = true;
    return value ? apply_input(parser, value) : NULL;
}

/* `path` is text, and `ending` a pattern. */
static char *write_to_files(struct parser *parser, const char *path, const char *ending)
{
    char *pattern = parser_own(parser, allocate(2 * strlen(path) + strlen(ending) + 1, 1)), *end = pattern;
    for (const char *next = path; *next; next++) {
        if (*next == '%')
            *end++ = '%';
        *end++ = *next;
    }
    memcpy(end, ending, strlen(ending) + 1);
    struct plan_output *output = &parser->options.output;
    output->files[0] = output->files[1] = pattern;
    output->also_console = true;
    return problem_unless(parser, *path, "a path", path);
}

char *apply_output_folder(struct parser *parser, const char *value)
{
    char *path = parser_own(parser, duplicate_text(value)), *colon;
    bool names_job = true;
    while ((colon = strrchr(path, ':')) && text_is_among(colon + 1, "nocopy nojobid nocopy,nojobid nojobid,nocopy")) {
        names_job &= !strcasestr(colon, "nojobid");
        parser->options.output.skips_console |= strcasestr(colon, "nocopy") != NULL;
        *colon = '\0';
    }
    return write_to_files(parser, path, names_job ? "/1/rank.%R/%s" : "/rank.%R/%s");
}

char *apply_output_file(struct parser *parser, const char *path)
{
    return write_to_files(parser, path, ".%r");
}

char *apply_xml_file(struct parser *parser, const char *path)
{
    parser->options.output.is_xml = parser->options.output.skips_console = true;
    return write_to_files(parser, path, "");
}

char *apply_strictness(struct parser *parser, const char *value)
{
    parser->options.supervision.outlasts_failures = text_is_false(value);
    return NULL;
}

char *apply_tolerance(struct parser *parser, const char *value)
{
    bool is_on = text_is_among(value, "ulfm mpi") || text_is_true(value);
    apply_setting(parser, is_on ? "true" : "false");
    return problem_unless(parser, is_on || text_is_false(value), "ulfm, mpi or no", value);
}

char *apply_recovery(struct parser *parser, const char *value UNUSED)
{
    parser->options.supervision.outlasts_failures = true;
    return apply_setting(parser, "true");
}

/* Those that cannot be caught, or that concern mpiexec itself, have no name here. */
static int signal_named(const char *word)
{
#define NAMED(name) [SIG##name] = #name
    static const char *const names[] = {NAMED(HUP),   NAMED(INT),  NAMED(QUIT), NAMED(TRAP),   NAMED(ABRT),
                                        NAMED(USR1),  NAMED(USR2), NAMED(ALRM), NAMED(TERM),   NAMED(CONT),
                                        NAMED(TSTP),  NAMED(URG),  NAMED(XCPU), NAMED(VTALRM), NAMED(PROF),
                                        NAMED(WINCH), NAMED(IO),   NAMED(PWR),  NAMED(SYS),    NAMED(XFSZ)};
    int64_t number = 0;
    text_to_integer(word, 1, SIGRTMAX, &number);
    word += strncasecmp(word, "SIG", 3) == 0 ? 3 : 0;
    for (int signal = 1; signal < (int)COUNT_OF(names); signal++)
        if (names[signal] && (signal == number || text_is_among(word, names[signal])))
            return signal;
    return number >= SIGRTMIN ? (int)number : 0;
}

char *apply_signals(struct parser *parser, const char *value)
{
    struct plan_supervision *supervision = &parser->options.supervision;
    supervision->drops_user_signals = text_is_among(value, "none");
    char *rest = parser_own(parser, duplicate_text(supervision->drops_user_signals ? "" : value));
    for (const char *word; (word = lines_next_word(&rest, ", "));) {
        if (!signal_named(word))
            return problem_unless(parser, false, "none, or signals that can be passed on, as in ALRM,URG", word);
        sigaddset(&supervision->more_signals, signal_named(word));
    }
    return NULL;
}

char *apply_signal(struct parser *parser, const char *value)
{
    int signal = *(int *)parser_field(parser) = signal_named(value);
    return problem_unless(parser, signal && signal != SIGCONT, "a signal that can be caught, such as USR1 or TERM",
                          value);
}
