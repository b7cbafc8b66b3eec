/* The parameters and variables of other MPIs. Those with a meaning here become settings. */
#pragma once

#include "base/compiler.h"

/* What they ask for that has no Tutti setting. */
struct mca_requests {
    bool verbose;
    bool wants_ssh; /* rather than a scheduler's command */
    const char *host_file;
};

extern HIDDEN struct mca_requests mca_requests;

/* Call it before parsing the command line. A setting that has a TUTTI_ variable is left alone. */
void mca_take_environment(void);

/* From --mca NAME VALUE. */
void mca_take_parameter(const char *name, const char *value);

/* From NAME=VALUE, given for all ranks on the command line. A TUTTI_ variable counts too. */
void mca_take_assignment(const char *assignment);

/* Prints one warning that lists the ignored MCA parameters. */
void mca_report_ignored(void);

/* Like --set NAME=VALUE. */
void mca_set(const char *name, const char *value);
