/* The observer behind mpiexec --report=FILE. These enclose each use of MPI, and do nothing without that option. */
#pragma once

#ifdef WITHOUT_DESCRIPTORS
static inline void profile_details_start(void)
{
}
static inline void profile_details_stop(void)
{
}
#else
void profile_details_start(void);
void profile_details_stop(void);
#endif
