/* The parameters and variables of other MPIs. Those with a meaning here become settings or options. */
#pragma once

#include "base/words.h"

/* What they ask for that is neither. */
struct mca_requests {
    bool wants_ssh; /* rather than a scheduler's command */
    const char *host_file;
    struct words assignments; /* NAME=VALUE for all ranks, weaker than those of the command line */
};

extern HIDDEN struct mca_requests mca_requests;

/* Call it before parsing the command line, whose settings change the environment. */
void mca_take_environment(void);

/* From --mca NAME VALUE. */
void mca_take_parameter(const char *name, const char *value);

/* From NAME=VALUE, given for all ranks on the command line. A TUTTI_ variable counts too. The text must last. */
void mca_take_assignment(const char *assignment);

/* From --tune and --am, with commas between the paths. Dies if a file is wrong. */
void mca_take_file(const char *paths);

/* Arguments for ssh, which go before those of any parameter. Quotes group words. */
void mca_take_remote_arguments(const char *text);

/* The option that the parameter `origin` stands for. It yields to any of the options `unless` on the command line, or
 * without those to itself. `value` is empty for an option that takes none. */
struct mca_option {
    const char *origin, *name, *value, *unless;
};

/* Call it once, after the command line. It changes the settings and fills in mca_requests, or dies. The result is to
 * be applied in order, and ends with a row that has no name. */
const struct mca_option *mca_resolve(void);

/* For a job on several hosts: takes back a choice of shared memory alone, where Open MPI would still have UCX. */
void mca_restore_network(void);

/* Prints one warning that lists the ignored MCA parameters. */
void mca_report_ignored(void);

/* Like --set NAME=VALUE. */
void mca_set(const char *name, const char *value);
