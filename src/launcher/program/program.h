/* The program of a job: where it is, and what makes it load Tutti. Both go by this process's environment. */
#pragma once

/* The statuses that a shell gives. */
enum { STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

/* Searches PATH and then the working directory. Returns a path that the caller frees, or NULL. */
char *program_find(const char *name);

/* Changes the environment, where needed, so that a program built for another MPI gets Tutti's library. Dies if
 * Tutti cannot serve the program. */
void program_redirect(const char *path, char **command);
