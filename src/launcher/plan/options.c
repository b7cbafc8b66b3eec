/* The syntax of mpiexec's command line and of the files that stand for parts of it. The table gives the meanings. */
#include "launcher/plan/option_table.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/text.h"
#include "launcher/plan/mca_compatibility.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>

char *parser_own(struct parser *parser, char *memory)
{
    words_add(&parser->options.owned, memory);
    return memory;
}

static const char *without_dashes(const char *name)
{
    return name + (*name != '-' ? 0 : name[1] == '-' ? 2 : 1);
}

/* What follows `start` in `name`, or NULL. An underscore counts as a dash, so that an info key is an option's name. */
static const char *name_after(const char *name, const char *start)
{
    for (name = without_dashes(name), start = without_dashes(start); *start; name++, start++)
        if (*name != *start && !(*name && strchr("-_", *name) && strchr("-_", *start)))
            return NULL;
    return name;
}

/* The row that has the spelling. With `may_be_short`, also the only one with a spelling that starts so. */
static const struct option *look_up(const char *typed, bool may_be_short)
{
    const struct option *longer = NULL;
    bool is_unique = true;
    char name[OPTION_NAME_BYTES];
    for (const struct option *option = option_table; option->meaning; option++)
        for (const char *names = option->names, *rest; option_next_name(&names, name);) {
            if (!(rest = name_after(name, typed)))
                continue;
            if (!*rest)
                return option;
            is_unique &= !longer || longer == option;
            longer = option;
        }
    return may_be_short && is_unique ? longer : NULL;
}

static char *in_lower_case(char *text)
{
    for (char *letter = text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return text;
}

/* Hydra ignores case, but -N and -n differ in Open MPI. */
static const struct option *look_up_typed(const char *typed)
{
    const struct option *option = look_up(typed, false);
    char *lower = in_lower_case(duplicate_text(typed));
    option = option ? option : look_up(lower, false);
    free(lower);
    return option;
}

static char *report_unknown(const char *typed)
{
    char name[OPTION_NAME_BYTES], nearest[OPTION_NAME_BYTES] = "";
    int least = INT_MAX;
    for (const struct option *option = option_table; option->meaning; option++)
        for (const char *names = option->names; option_next_name(&names, name);) {
            int distance = text_distance(without_dashes(typed), without_dashes(name));
            if (distance < least && !strchr(name, '=') && text_is_close(without_dashes(typed), without_dashes(name))) {
                memcpy(nearest, name, sizeof name);
                least = distance;
            }
        }
    return format_text("unknown option '%s'; %s%s%s`mpiexec --help` lists the common ones", typed,
                       *nearest ? "the nearest is " : "", nearest, *nearest ? ", and " : "");
}

/* `attached` is what followed an equals sign, or NULL. */
static char *apply(struct parser *parser, const struct option *option, const char *typed, const char *attached)
{
    if (!option)
        return report_unknown(typed);
    if (parser->is_restart && option_shapes_ranks(option))
        return format_text("%s cannot apply to a restart, since the ranks go on as they were saved; leave it out",
                           typed);
    parser->option = option;
    parser->typed = typed;
    parser->given[option - option_table] = true;
    if (attached && !*option->value)
        return format_text("%s takes no value", typed);
    if (attached || !*option->value || *option->value == '[')
        return option->apply(parser, attached ? attached : option->fixed);
    if (!*parser->rest)
        return format_text("%s needs a value: %s %s", typed, typed, option->value);
    return option->apply(parser, *parser->rest++);
}

/* Where an option does not come from the command line, it must not take words from there. */
static char *apply_alone(struct parser *parser, const struct option *option, const char *typed, const char *value)
{
    char **rest = parser->rest;
    parser->rest = (char *[]){NULL};
    char *problem = apply(parser, option, typed, value);
    parser->rest = rest;
    return problem;
}

static char *report_unknown_item(const char *list, const char *item)
{
    char *problem = format_text("%s takes no '%s', but a list of:", list, item), name[OPTION_NAME_BYTES];
    for (const struct option *option = option_table; option->meaning; option++)
        for (const char *names = option->names, *rest; option_next_name(&names, name);)
            if ((rest = name_after(name, list)) && *rest == '=' && option->apply != apply_refusal)
                append_text(&problem, " %s", rest + 1);
    return problem;
}

/* Open MPI's lists, as in --output tag,file=log:nocopy. Items may be cut short, and are in either case. */
char *apply_list(struct parser *parser, const char *value)
{
    const char *list = parser->option->key, *separators = parser->option->fixed;
    char *problem = NULL, *rest = parser_own(parser, duplicate_text(value));
    for (char *setting; !problem && (setting = lines_next_word(&rest, separators));) {
        const char *item = in_lower_case(strsep(&setting, "="));
        char *typed = format_text("%s=%s", list, item);
        const struct option *option = look_up(typed, true);
        if (!option)
            problem = report_unknown_item(list, item);
        else if (*option->value || !setting || !text_is_false(setting))
            problem = apply_alone(parser, option, typed, *option->value ? setting : NULL);
        free(typed);
    }
    return problem;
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
            problem = apply(parser, look_up_typed(typed), typed, equals ? equals + 1 : NULL);
            free(typed);
        } else if (strcmp(word, ":") != 0) {
            take_command(parser);
        } else if (parser->in_file) { /* next to the end of a line, which means the same */
            parser->rest++;
        } else {
            problem = duplicate_text("there is no program before ':'");
        }
    }
    return problem;
}

static char *take_config_line(char *line, void *parser)
{
    struct words words = {0};
    bool is_closed = lines_split(parser_own(parser, duplicate_text(line)), &words);
    if (!words.items)
        return NULL;
    parser_own(parser, (char *)words.items);
    return is_closed ? take_words(parser, words.items) : duplicate_text("a quote is not closed");
}

char *apply_config_file(struct parser *parser, const char *path)
{
    if (parser->in_file)
        return format_text("%s cannot be used within such a file", parser->typed);
    char **rest = parser->rest;
    parser->in_file = true;
    char *problem = lines_read(path, take_config_line, parser);
    parser->in_file = false;
    parser->rest = rest;
    return problem;
}

static char *take_key_line(char *line, void *context)
{
    struct parser *parser = context;
    char *key, *value, *problem = lines_split_pair(line, &key, &value);
    if (problem || !key)
        return problem;
    const struct option *option = look_up_typed(key);
    if (option && (option->apply == apply_key_file || option->apply == apply_config_file))
        return format_text("%s cannot be used within such a file", key);
    return apply_alone(parser, option, key, parser_own(parser, duplicate_text(value)));
}

char *apply_key_file(struct parser *parser, const char *path)
{
    char *problem = apply_launch_key(parser, path);
    return problem ? problem : lines_read(path, take_key_line, parser);
}

/* Whether the command line had one of these options, or another that decides the same. A qualifier decides nothing. */
static bool was_given(const bool given[static OPTION_ROWS_MAX], const char *names)
{
    for (char name[OPTION_NAME_BYTES]; option_next_name(&names, name);) {
        const struct option *named = look_up(name, false);
        for (const struct option *row = option_table; named && row->meaning; row++) {
            bool is_alike = row->apply == named->apply && row->field == named->field &&
                            strcmp(row->key ? row->key : "", named->key ? named->key : "") == 0;
            if (given[row - option_table] && (row == named || (is_alike && !(row->fixed && *row->fixed == ':'))))
                return true;
        }
    }
    return false;
}

static char *take_parameters(struct parser *parser)
{
    struct options *options = &parser->options;
    for (int i = 0; options->program_count == 1 && i < options->programs->assignments.count; i++)
        mca_take_assignment(options->programs->assignments.items[i]);
    bool given[OPTION_ROWS_MAX];
    memcpy(given, parser->given, sizeof given);
    char *problem = NULL;
    for (const struct mca_option *option = mca_resolve(); !problem && option->name; option++)
        if (!was_given(given, option->unless ? option->unless : option->name)) {
            const struct option *row = look_up(option->name, false);
            problem = apply_alone(parser, row, option->origin, row && *row->value ? option->value : NULL);
        }
    for (int i = 0; i < options->all.assignments.count; i++)
        words_add(&mca_requests.assignments, options->all.assignments.items[i]);
    free(options->all.assignments.items);
    options->all.assignments = mca_requests.assignments;
    return problem;
}

void options_parse(char **arguments, struct options *options)
{
    struct parser parser = {.options = {.policy.binding.cpu_set = "", .output = {.tag = "", .files = {"", ""}}}};
    mca_take_environment();
    char *problem = take_words(&parser, arguments);
    const struct program_options *left = &parser.program;
    bool unfinished = left->ranks || left->directory || left->host_file || left->host_list || left->inherited ||
                      left->assignments.count;
    problem = problem ? problem : take_parameters(&parser);
    for (int i = 0; !problem && i < parser.options.program_count; i++)
        problem = parser_complete_program(&parser, &parser.options.programs[i]);
    if (problem)
        die("%s", problem);
    *options = parser.options;
    if ((unfinished || !options->program_count) && !options->help && !options->list && !options->manual &&
        !options->version)
        die("no program to run%s; the form is: mpiexec -n N PROGRAM [ARGUMENT...]",
            options->program_count ? " after the last options" : "");
}

struct program_options options_parse_restart(char **arguments, struct options *options)
{
    struct parser parser = {.options = *options, .is_restart = true};
    mca_take_environment();
    char *problem = take_words(&parser, arguments);
    if (!problem && parser.options.program_count)
        die("a restart runs the programs that were saved, so '%s' has no place here",
            *parser.options.programs->command);
    parser.is_restart = false; /* Parameters may be the site's, for any job. */
    problem = problem ? problem : take_parameters(&parser);
    if (problem)
        die("%s", problem);
    *options = parser.options;
    return parser.program;
}
