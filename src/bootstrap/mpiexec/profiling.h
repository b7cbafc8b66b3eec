/* A rank's part in mpiexec --report. */
#pragma once

/* These enclose each use of MPI, and do nothing unless a launcher wants a report. */
void job_start_profile(void);
void job_send_profile(void);
