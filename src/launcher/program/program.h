/* Finds a job's program and makes it load Tutti, using this process's environment. */
#pragma once

#include <stdbool.h>

/* The statuses that a shell gives. */
enum { STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

/* Searches PATH and then the working directory. Returns a path that the caller frees, or NULL. */
char *program_find(const char *name);

/* Changes the environment, where needed, so that a program built for another MPI gets Tutti's library. Dies if the
 * program cannot run on Tutti. True if it is itself an MPI program, and will. */
bool program_redirect(const char *path, char **command);

/* Dies if the command would visibly run an MPI program where that cannot find its job. */
void program_refuse_obstacles(const char *path, char **command);

/* For a file that the kernel cannot run: the command that has sh run it, as a shell would, or null if its first line is
 * no text. The caller frees the list, but not its words. */
char **program_as_script(const char *path, char **command);

/* The way out after exec has failed with this errno, to follow its meaning; or "". */
const char *program_advice(int error);
