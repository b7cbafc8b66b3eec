/* Versions, the host's name, aborting, and special memory. */
#include "runtime/environment.h"

#include "base/memory.h"
#include "base/reason.h"
#include "job/link.h"
#include "object/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void environment_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
}

void environment_library_version(char *text, int *length)
{
    *length = snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "Tutti %s (MPI %d.%d, %s ABI)", TUTTI_VERSION, MPI_VERSION,
                       MPI_SUBVERSION, ABI_NAME);
}

void environment_processor_name(char *name, int *length)
{
    char host[sizeof job.host];
    process_host_name(host);
    *length = snprintf(name, MPI_MAX_PROCESSOR_NAME, "%.*s", MPI_MAX_PROCESSOR_NAME - 1, job.size ? job.host : host);
}

/* A signal handler may call this after a crash inside malloc. */
void environment_abort(int code)
{
    char why[64];
    (void)snprintf(why, sizeof why, "MPI_Abort was called with error code %d", code);
    job_abort(code, why);
}

int environment_alloc_mem(MPI_Aint size, const struct info *info, void *base)
{
    int64_t alignment = CACHE_LINE;
    int error = info_read_alignment(info, &alignment);
    if (error)
        return error;
    void *memory;
    if (posix_memalign(&memory, (size_t)alignment, (size_t)max64(size, 1)) != 0)
        return fail(MPI_ERR_NO_MEM, "cannot allocate %" PRIdPTR " bytes; %s", (intptr_t)size, memory_advice());
    memcpy(base, &memory, sizeof memory);
    return MPI_SUCCESS;
}
