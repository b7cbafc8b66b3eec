/* Lets mpiexec save this rank, if it has asked for that. The caller holds the lock. */
#pragma once

#ifdef WITHOUT_CHECKPOINTS
#define checkpoints_start() (void)0
#define checkpoints_stop() (void)0
#else
/* When MPI comes into use, and before its last session ends. The second drops the lock for a moment. */
void checkpoints_start(void);
void checkpoints_stop(void);
#endif
