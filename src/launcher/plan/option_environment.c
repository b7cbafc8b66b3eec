/* The actions of the options that shape a rank's start: its variables, its launch keys, and commands around it. */
#include "launcher/plan/option_table.h"

#include "base/lines.h"
#include "base/text.h"
#include "job/launch_keys.h"
#include "launcher/plan/mca_compatibility.h"

#include <sys/utsname.h>
#include <unistd.h>

/* That of the row's field. Open MPI's options have none: before the first program they hold for all. */
static struct program_options *scope(struct parser *parser)
{
    if (parser->option->field)
        return parser_field(parser);
    return parser->options.program_count ? &parser->program : &parser->options.all;
}

static char *assign(struct parser *parser, const char *assignment)
{
    words_add(&scope(parser)->assignments, assignment);
    if (scope(parser) == &parser->options.all)
        mca_take_assignment(assignment);
    return problem_unless(parser, *assignment != '=', "a variable's name", assignment);
}

/* Hydra takes NAME VALUE, and also NAME=VALUE. */
char *apply_variable(struct parser *parser, const char *name)
{
    if (strchr(name, '='))
        return assign(parser, name);
    const char *value;
    char *problem = parser_take_second(parser, &value);
    return problem ? problem : assign(parser, parser_own(parser, format_text("%s=%s", name, value)));
}

/* Copies of mpiexec's variables of that name, which may end in a star. The caller frees the list. */
static struct words variables_named(struct parser *parser, const char *name)
{
    struct words found = {0};
    size_t length = strcspn(name, "*");
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, name, length) == 0 && (name[length] || (*variable)[length] == '='))
            words_add(&found, parser_own(parser, duplicate_text(*variable)));
    return found;
}

char *apply_exported_variable(struct parser *parser, const char *name)
{
    if (strchr(name, '='))
        return assign(parser, name);
    struct words found = variables_named(parser, name);
    for (int i = 0; i < found.count; i++)
        free(assign(parser, found.items[i]));
    free(found.items);
    return NULL;
}

char *apply_removal(struct parser *parser, const char *names)
{
    char *rest = parser_own(parser, duplicate_text(names));
    for (const char *name; (name = lines_next_word(&rest, ", "));) {
        if (!strpbrk(name, "*=")) /* it may come from an earlier option, or from another host's login */
            words_add(&scope(parser)->assignments, name);
        struct words found = strchr(name, '*') ? variables_named(parser, name) : (struct words){0};
        for (int i = 0; i < found.count; i++)
            words_add(&scope(parser)->assignments, strsep(&found.items[i], "="));
        free(found.items);
    }
    return NULL;
}

/* What the program would get so far, or NULL. */
static const char *value_for(const struct parser *parser, const struct program_options *program, const char *name)
{
    const struct words *lists[] = {&program->assignments, &parser->options.all.assignments};
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (int i = lists[list]->count - 1; i >= 0; i--) {
            const char *rest = text_after(lists[list]->items[i], name);
            if (rest && (!*rest || *rest == '='))
                return *rest ? rest + 1 : NULL;
        }
    return getenv(name);
}

/* NAME[SEPARATOR] VALUE. With a key, the value goes first. */
char *apply_extension(struct parser *parser, const char *first)
{
    const char *value;
    char *problem = parser_take_second(parser, &value), *separator = parser_own(parser, duplicate_text(first));
    if (problem)
        return problem;
    const char *name = strsep(&separator, "["), *old = value_for(parser, scope(parser), name);
    old = old ? old : "";
    if (strlen(old) + strlen(value) >= OPTION_LIST_BYTES_MAX)
        return format_text("%s makes %s longer than the limit of %d bytes", parser->typed, name, OPTION_LIST_BYTES_MAX);
    bool prepends = parser->option->key;
    return assign(parser, parser_own(parser, format_text("%s=%s%.*s%s", name, prepends ? value : old, *old != '\0',
                                                         separator ? separator : ":", prepends ? old : value)));
}

static void set_launch_key(struct parser *parser, struct program_options *program, const char *key, const char *value)
{
    words_add(&program->assignments, parser_own(parser, format_text(LAUNCH_KEY_PREFIX "%s=%s", key, value)));
}

char *apply_launch_key(struct parser *parser, const char *value)
{
    set_launch_key(parser, scope(parser), parser->option->key, value);
    return NULL;
}

/* Open MPI also takes the last word of each name. */
char *apply_errhandler(struct parser *parser, const char *value)
{
    static const char *const names[] = {"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_is_among(value, names[i]) || text_is_among(value, strrchr(names[i], '_') + 1)) {
            apply_launch_key(parser, names[i]);
            return assign(parser, parser_own(parser, format_text("TUTTI_INITIAL_ERRHANDLER=%s", names[i])));
        }
    return problem_unless(parser, false, "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return", value);
}

char *apply_thread_level(struct parser *parser, const char *value)
{
    static const char *const names[] = {"MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED",
                                        "MPI_THREAD_MULTIPLE"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_is_among(value, names[i]) || text_is_among(value, strrchr(names[i], '_') + 1))
            return apply_launch_key(parser, names[i]);
    return problem_unless(parser, false, "single, funneled, serialized or multiple", value);
}

static char *wrap(struct parser *parser, const char *ranks, const char *command)
{
    words_add(&scope(parser)->wrappers, ranks);
    words_add(&scope(parser)->wrappers, command);
    struct words words = {0};
    bool is_command = lines_split(parser_own(parser, duplicate_text(command)), &words) && words.count;
    free(words.items);
    return is_command ? problem_unless(parser, rank_list_is_valid(ranks), RANK_LIST_FORM, ranks)
                      : problem_unless(parser, false, "a command", command);
}

char *apply_wrapper(struct parser *parser, const char *command)
{
    return wrap(parser, "all", command);
}

char *apply_buffering(struct parser *parser, const char *value)
{
    if (text_is_among(value, "0 none"))
        return apply_wrapper(parser, "stdbuf -o0");
    if (text_is_among(value, "2 block"))
        return apply_wrapper(parser, "stdbuf -o64K");
    return problem_unless(parser, text_is_among(value, "1 line"), "0 (none), 1 (line) or 2 (block)", value);
}

char *apply_umask(struct parser *parser, const char *mask)
{
    if (!*mask || mask[strspn(mask, "01234567")] || strlen(mask) > 4)
        return problem_unless(parser, false, "an octal mask such as 022", mask);
    return apply_wrapper(parser, parser_own(parser, format_text("/bin/sh -c 'umask %s && exec \"$@\"' sh", mask)));
}

/* To CUDA, the device -1 is none. */
char *apply_gpu_count(struct parser *parser, const char *value)
{
    int64_t count;
    if (!text_to_integer(value, 0, 1024, &count))
        return problem_unless(parser, text_is_among(value, "auto"), "a count or auto", value);
    return apply_wrapper(
        parser,
        parser_own(parser,
                   format_text("/bin/sh -c 'CUDA_VISIBLE_DEVICES=$(n=%d; seq -s, $((n ? n * TUTTI_LOCAL_RANK : -1)) "
                               "$((n * (TUTTI_LOCAL_RANK + 1) - 1))) exec \"$@\"' sh",
                               (int)count)));
}

/* COMMAND:RANKS[=MODE][@ARCHITECTURE];... */
char *apply_tools(struct parser *parser, const char *value)
{
    char *problem = NULL, *rest = parser_own(parser, duplicate_text(value));
    for (char *tool; !problem && (tool = lines_next_word(&rest, ";"));) {
        char *mode = strrchr(tool, ':');
        if (!mode)
            return problem_unless(parser, !*text_trim(tool), "COMMAND:RANKS", tool);
        *mode++ = '\0';
        const char *ranks = text_trim(strsep(&mode, "=@"));
        problem = mode ? format_text("%s starts a tool on each of the ranks that it lists; leave out '%s' after them",
                                     parser->typed, mode)
                       : wrap(parser, ranks, tool);
    }
    return problem;
}

static char *take_tool_line(char *line, void *parser)
{
    return *text_trim(line) && line[strspn(line, " \t")] != '#' ? apply_tools(parser, line) : NULL;
}

char *apply_tool_file(struct parser *parser, const char *path)
{
    return lines_read(path, take_tool_line, parser);
}

char *apply_xterm(struct parser *parser, const char *value)
{
    char *holds = parser_own(parser, duplicate_text(value));
    const char *ranks = strsep(&holds, "!");
    return wrap(parser, strcmp(ranks, "-1") == 0 ? "all" : ranks, holds ? "xterm -hold -e" : "xterm -e");
}

char *parser_complete_program(struct parser *parser, struct program_options *program)
{
    const char *path = program->path ? program->path : parser->options.all.path;
    const char *old = path ? value_for(parser, program, "PATH") : NULL;
    if (path)
        words_add(&program->assignments,
                  parser_own(parser, format_text("PATH=%s:%s", path, old ? old : "/bin:/usr/bin")));
    program->soft = value_for(parser, program, LAUNCH_KEY_PREFIX "soft");
    if (parser->options.program_count > 1 || (program->soft && program->ranks))
        set_launch_key(parser, program, "maxprocs",
                       parser_own(parser, format_text("%d", program->ranks ? program->ranks : 1)));

    const char *arch = value_for(parser, program, LAUNCH_KEY_PREFIX "arch");
    struct utsname system;
    if (arch && !program->host_list && !program->host_file && uname(&system) == 0 &&
        !text_is_among(arch, system.machine))
        return format_text("-arch is '%s', but this host's is %s; name hosts of that kind with -host", arch,
                           system.machine);
    return NULL;
}
