/* The environment in which a program loads Tutti in place of another MPI (redirect/module.h). */
#pragma once

/* Returns a changed copy of the environment, in one block that the caller frees. */
char **redirected_environment(char *const *environment, const char *program);
