/* The one table of mpiexec's options, and what its rows work on while a command line is parsed. */
#pragma once

#include "launcher/plan/options.h"

enum {
    OPTION_ROWS_MAX = 160,
    OPTION_LIST_BYTES_MAX = 128 << 10, /* as much as the kernel allows one argument */
};

struct parser {
    struct options options;
    struct program_options program; /* the one whose command is still to come */
    char **rest;
    const struct option *option; /* the one being applied */
    const char *typed;
    bool in_file, is_restart, given[OPTION_ROWS_MAX];
};

/* Applies an option. Returns NULL, or a message that the caller frees. */
typedef char *option_action(struct parser *parser, const char *value);

struct option {
    /* Each is taken with one dash or two, since the dialects differ. --output=tag is an item of that option's list. */
    const char *names;
    const char *value;   /* empty: it takes none. In brackets: the action itself looks for one after the option */
    const char *meaning; /* the manual's text. In a row without names, that of a heading */
    option_action *apply;
    size_t field;      /* of the parser */
    const char *fixed; /* the value that `apply` gets if none is given */
    const char *key;   /* the setting, policy or parameter that it stands for */
    const char *help;  /* NULL: it is only in the manual */
};

/* Ends with a row that has no meaning. */
extern HIDDEN const struct option option_table[];

/* Whether it decides what a rank starts with, which no restart can change. */
bool option_shapes_ranks(const struct option *option);

/* Copies the next spelling of `*names`, and returns false after the last. */
enum { OPTION_NAME_BYTES = 64 };
bool option_next_name(const char **names, char name[static OPTION_NAME_BYTES]);

/* In options.c. The first keeps memory for as long as the options. */
char *parser_own(struct parser *parser, char *memory);
option_action apply_list, apply_config_file, apply_key_file;

/* In option_values.c. */
option_action apply_nothing, apply_refusal, apply_flag, apply_text, apply_count, apply_longer_list, apply_policy,
    apply_depth, apply_machine_file, apply_host_ranges, apply_universe, apply_time, apply_setting, apply_export,
    apply_fan_out, apply_parameter, apply_tuning, apply_launcher, apply_remote_arguments, apply_input,
    apply_input_or_preload, apply_ranks, apply_output_folder, apply_output_file, apply_xml_file, apply_signals,
    apply_strictness, apply_tolerance, apply_recovery, apply_library_check, apply_default_only, apply_path,
    apply_interval, apply_signal, apply_limit, apply_gpu_binding, apply_report, apply_trace;

/* In option_environment.c, as is the function that completes a program once its options are known. */
option_action apply_variable, apply_exported_variable, apply_removal, apply_extension, apply_launch_key,
    apply_errhandler, apply_thread_level, apply_wrapper, apply_buffering, apply_umask, apply_tools, apply_tool_file,
    apply_xterm, apply_gpu_count;
char *parser_complete_program(struct parser *parser, struct program_options *program);

static inline void *parser_field(struct parser *parser)
{
    return (char *)parser + parser->option->field;
}

static inline char *problem_unless(const struct parser *parser, bool valid, const char *form, const char *value)
{
    return valid ? NULL : format_text("%s takes %s, not '%s'", parser->typed, form, value);
}

/* For an option with two values. */
static inline char *parser_take_second(struct parser *parser, const char **second)
{
    *second = *parser->rest;
    parser->rest += *second != NULL;
    return *second ? NULL : format_text("%s needs a name and a value", parser->typed);
}
