/* mpiexec on another host than the root's. */
#pragma once

/* Serves the job and exits, if the remote command has started this process. Otherwise it returns. */
void relay_run_if_asked(char **argv);
