/* A rank's side of mpiexec --trace. Without that option, and in the minimal build, these do nothing. */
#pragma once

#ifdef WITHOUT_DESCRIPTORS
static inline void trace_start(void)
{
}

static inline void trace_stop(void)
{
}
#else
/* Inside the call that first starts MPI; or after a checkpoint, to go on. */
void trace_start(void);

/* For a checkpoint, whose image can hold no mapping of the agent's file; and when the library is unloaded. */
void trace_stop(void);
#endif
