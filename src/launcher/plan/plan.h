/* A job as the user asked for it: the plain-data result of all parsing and placing. */
#pragma once

#include "base/serial.h"
#include "job/map.h"
#include "launcher/plan/binding.h"

#include <signal.h>

struct plan_host {
    const char *name;
    const char *user;         /* NULL: the remote command's choice */
    int port;                 /* 0: likewise */
    bool local;               /* mpiexec's own host, which needs no remote command; a plan has at most one */
    int rank_count;           /* at least 1 */
    struct binding *bindings; /* in place of the plan's, in the order of its ranks; or NULL */
    int binding_count;
};

struct plan_program {
    char **command;
    const char *directory; /* as typed; empty: where mpiexec is */
    int rank_count;        /* a program's ranks follow those of the program before it */
    /* NULL: all of mpiexec's environment. Otherwise only the variables of these names, and the settings. */
    char **inherited;
    /* NAME=VALUE on top of what is inherited, or NAME to remove it; of two with one name, the later holds. */
    char **assignments;
    char **wrappers;  /* pairs: a list of ranks, and a command line that starts each of them; the outermost is first */
    const char *soft; /* the counts of ranks that it can do with; or NULL */
};

/* `count` consecutive ranks on one host, all of one program. */
struct plan_run {
    int first_rank, count, host, program;
    const char *cpus; /* from a rank file, for binder_choose; otherwise empty */
};

enum { PLAN_INPUT_NONE = -1, PLAN_INPUT_SEVERAL = -2 };

struct plan_output {
    const char *tag; /* what goes before each line, as a pattern; empty: nothing */
    /* Patterns for the files that take standard output [0] and error [1]; empty: mpiexec's own stream. Ranks and
     * streams whose names are equal share a file. Missing folders are made. */
    const char *files[2];
    bool also_console; /* what goes to a file is shown too */
    int skips_console; /* unless this is set */
    int is_stamped, is_xml, merges_errors;
    const char *shown_ranks; /* a list of ranks; NULL: all */
    int input_rank;          /* or PLAN_INPUT_NONE, or PLAN_INPUT_SEVERAL for those of the list */
    const char *input_ranks;
};

/* How the root watches over the job. All zeros is the default. */
struct plan_supervision {
    const char *pid_file, *process_file; /* for output_report */
    const char *page_file;               /* of --report; or NULL */
    const char *trace_file;              /* or NULL */
    int shows_statuses, shows_stacks;    /* the latter at the timeout */
    int outlasts_failures, ignores_spawned;
    int drops_user_signals;
    sigset_t more_signals;   /* to pass on */
    const char *checkpoints; /* the folder of --checkpoint, absolute in a plan; or NULL */
    int checkpoint_interval, checkpoint_signal, restarts, accepts_changed_files;
};

/* Settings (the remote command, transports) are not here: they are in the environment, and loaded. */
struct plan {
    int size, universe_size;
    struct plan_host *hosts; /* only those that get ranks, in the order of their lowest ranks */
    struct plan_program *programs;
    struct plan_run *runs; /* in the order of ranks; a rank's local rank is its place among those of its host */
    int host_count, program_count, run_count;
    struct binding binding;
    struct plan_output output;
    struct plan_supervision supervision;
    int verbosity;             /* 1 for -v, 2 for -d */
    int timeout;               /* in seconds; 0: none */
    const char *prefix;        /* where Tutti is installed on the other hosts; NULL: where it is here */
    struct blob spawn_context; /* see spawn_context.h */
    const char *parent_port;   /* of a spawned job; otherwise NULL */
    /* Of a restarted job; otherwise NULL. */
    const char *restored, *directory; /* the checkpoint's generation; where the job was first started */
    struct rank_map former_map;
    char **changed_settings; /* NAME=VALUE, for the ranks */
};

/* The one that is `local`, or -1. */
int plan_own_host(const struct plan *plan);

/* Fills in a pattern: %r is the rank, %h its host's name, %g its program's number, %p its host's number, %s is
 * "stdout" or "stderr" by `descriptor`, %t is `seconds`, %R is the rank with as many digits as the job's size has, and
 * %% is a percent sign. The caller frees the text. */
char *plan_expand(const struct plan *plan, const char *pattern, int rank, int descriptor, int seconds);

#define RANK_LIST_FORM "all, none, or ranks as in 0,2-4"
bool rank_list_is_valid(const char *list);
bool rank_list_has(const char *list, int rank);
