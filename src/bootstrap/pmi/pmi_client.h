/* A PMI client talks to another launcher, such as srun, which tells a process its rank and carries a few values. */
#pragma once

#include "base/compiler.h"

#define PMI_SERVES_ONE "serves one MPI program for each rank; launch each of several, or use Tutti's mpiexec"

struct pmi_client {
    /* The environment variables that such a launcher sets. Together their values name a rank. */
    const char *variables[3];
    /* Sets the job's rank, size, appnum and universe size. Returns null, or the cause of a failure. */
    const char *(*open)(void);
    void (*close)(void);

    /* These three die if they fail. All ranks call `fence`, and can then get what the others had put. */
    void (*put)(const char *key, const void *bytes, size_t length);
    void (*fence)(void);
    size_t (*get)(int rank, const char *key, void *bytes, size_t capacity);

    /* Asks the launcher to end all ranks. Any thread may call this, at any time. */
    void (*abort)(int status);
};

extern HIDDEN const struct pmi_client pmi_port_client, pmi_descriptor_client, pmix_client;

/* For a client that has waited as long as the setting stall_time, unless that is 0. */
void pmi_report_stall(void);
