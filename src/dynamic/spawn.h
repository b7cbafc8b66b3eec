/* Starting further processes. The children are a job of their own, which connects to a port of its parents. */
#pragma once

#include "object/comm.h"
#include "object/info.h"

/* What comes before `root` matters only there. `codes` may be null. */
int spawn_one(const char *command, char **arguments, int most, const struct info *info, int root, struct comm *comm,
              struct comm **created, int *codes);
int spawn_many(int count, char **commands, char ***arguments, const int *most, const MPI_Info *infos, int root,
               struct comm *comm, struct comm **created, int *codes);

/* The last step of MPI_Init. It does nothing in a job that was not spawned. */
int spawn_meet_parents(void);

void spawn_get_parent(MPI_Comm *parent);

/* Runs `command`, whose first word is a path, with `input` as its standard input. The program gets no child, no zombie
 * and no SIGCHLD from it. Returns an errno, or 0. */
int orphan_start(char *const command[], int input);
