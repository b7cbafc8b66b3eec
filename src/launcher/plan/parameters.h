/* The parameters and variables of other MPIs that have been given, and which of several wins. */
#pragma once

#include "base/compiler.h"

/* From the weakest up. */
enum parameter_source { IN_USER_FILE, IN_NAMED_FILE, IN_ENVIRONMENT, ON_COMMAND_LINE };

struct parameter {
    const char *name, *value; /* an MCA parameter's name has no prefix */
    enum parameter_source source;
    bool is_mca;
    bool is_exported; /* a variable that a file or a list sets in the ranks */
    struct parameter *next;
};

/* In the order in which they were given. */
extern HIDDEN struct parameter *parameters;

void parameters_add_mca(const char *name, const char *value, enum parameter_source source);

/* NAME=VALUE, which must last. Variables of no MPI are passed over. */
void parameters_add_variable(const char *assignment, enum parameter_source source);

/* NAME=VALUE, or NAME for its value in the environment. */
void parameters_export(const char *variable, enum parameter_source source);

/* Reads a list of files, whose lines are "name = value", or options -x and --mca. A wrong one gets a warning, or is
 * fatal if `is_strict`. */
void parameters_read_files(const char *paths, const char *separators, enum parameter_source source, bool is_strict);

/* Reads those of Open MPI in the home folder. */
void parameters_read_user_files(void);

/* The strongest with a value among two space-separated lists of names, or NULL. */
const struct parameter *parameters_find(const char *mca_names, const char *variables);
