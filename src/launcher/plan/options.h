/* The command line of mpiexec, in the dialects of the standard, Open MPI, Hydra and Intel MPI. */
#pragma once

#include "base/words.h"
#include "launcher/plan/hosts.h"
#include "launcher/plan/plan.h"
#include "launcher/plan/policy.h"

struct program_options {
    int ranks; /* 0: not given */
    const char *directory, *host_file, *host_list;
    const char *inherited; /* names, with commas between; NULL: not given */
    int inherits_all;
    struct words assignments;
    char **command;
    const char *path, *soft;
    struct words wrappers; /* as in a plan_program */
    struct policy policy;  /* as it stood when the command came */
};

struct options {
    struct program_options *programs;
    int program_count;
    struct program_options all; /* the directory and the environment for every program */
    struct policy policy;
    struct plan_output output;
    struct plan_supervision supervision;
    const char *prefix, *added_file, *added_list;
    int universe_size, timeout, verbosity;
    int all_here, preloads, dry_run, shows_map, shows_hosts, is_quiet, help, list, manual, version;
    const char *parent_port;               /* of a spawned job; otherwise NULL */
    struct hosts parents_hosts;            /* of the job that has spawned this one, if that has a launcher */
    const char *taken_slots;               /* if it has none: by its other children, as for -host; or NULL */
    const struct former_placement *former; /* of a restarted job; otherwise NULL */
    bool uses_former_hosts;                /* unless a scheduler has granted others */
    struct words owned;                    /* what was allocated for all this */
};

/* `arguments` starts after the command's own name, and is cut at each ':'. Settings go into the environment. Dies on a
 * usage error. */
void options_parse(char **arguments, struct options *options);

/* The same for a restart, on top of the `options` that the job had. It has no programs, so this returns what would be
 * the options of the first. */
struct program_options options_parse_restart(char **arguments, struct options *options);

/* For shell completion: a line of SPELLINGS|VALUE|HELP for each option. */
void options_print_list(void);

/* The tables of docs/mpiexec.md. */
void options_print_manual(void);

void options_print_help(void);
