/* Versions, the host's name, aborting, special memory, and the keys that describe a process. */
#include "runtime/environment.h"

#include "base/memory.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "check/handles.h"
#include "check/windows.h"
#include "gpu/presence.h"
#include "job/launch_keys.h"
#include "job/link.h"
#include "object/abort.h"
#include "object/error.h"
#include "transport/shared_memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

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
    bool is_known = job.size && !job_is_away();
    *length = snprintf(name, MPI_MAX_PROCESSOR_NAME, "%.*s", MPI_MAX_PROCESSOR_NAME - 1, is_known ? job.host : host);
}

/* A signal handler may call this after a crash inside malloc. */
void environment_abort(MPI_Comm comm, int code)
{
    char why[64];
    (void)snprintf(why, sizeof why, "MPI_Abort was called with error code %d", code);
    const struct comm *members = object_find_unlocked(OBJECT_COMM, (uintptr_t)comm);
    if (members)
        abort_members(members, code, why);
    job_abort(code, why);
}

int environment_alloc_mem(MPI_Aint size, const struct info *info, void *base)
{
    int64_t alignment = CACHE_LINE;
    int error = info_read_alignment(info, &alignment);
    if (error)
        return error;
    void *memory = shared_heap_allocate(size, alignment);
    if (!memory && posix_memalign(&memory, (size_t)alignment, (size_t)max64(size, 1)) != 0)
        return fail(MPI_ERR_NO_MEM, "cannot allocate %" PRIdPTR " bytes; %s", (intptr_t)size, memory_advice());
    memcpy(base, &memory, sizeof memory);
    if (origins_are_kept())
        leaks_add_memory(memory, size);
    return MPI_SUCCESS;
}

void environment_free_mem(void *memory)
{
    if (origins_are_kept()) {
        leaks_remove_memory(memory);
        check_freed_memory(memory);
    }
    if (!shared_heap_free(memory))
        free(memory);
}

bool environment_supports_gpu(int kind)
{
    return kind == MPIX_GPU_SUPPORT_CUDA && gpu_supports_cuda();
}

int environment_query_gpu(int kind, int *is_supported)
{
    if (kind != MPIX_GPU_SUPPORT_CUDA && kind != MPIX_GPU_SUPPORT_ZE && kind != MPIX_GPU_SUPPORT_HIP)
        return fail(MPI_ERR_ARG, "gpu_type is %d, but must be MPIX_GPU_SUPPORT_CUDA, _ZE or _HIP", kind);
    *is_supported = environment_supports_gpu(kind);
    return MPI_SUCCESS;
}

/* A value that is too long is left out, since a part of it would mislead. */
static void set_if_fits(struct info *info, const char *key, const char *value)
{
    if (strlen(value) <= MPI_MAX_INFO_VAL)
        info_set(info, key, value);
}

static void describe_command(struct info *info, int argc, char *argv[])
{
    if (argc < 1 || !argv[0])
        return;
    set_if_fits(info, "command", argv[0]);
    char joined[MPI_MAX_INFO_VAL + 2];
    size_t used = 0;
    for (int i = 1; i < argc && argv[i] && used < sizeof joined; i++)
        used += (size_t)snprintf(joined + used, sizeof joined - used, "%s%s", i > 1 ? " " : "", argv[i]);
    if (used > 0)
        set_if_fits(info, "argv", joined);
}

static void describe_surroundings(struct info *info)
{
    char text[MPI_MAX_INFO_VAL + 1];
    int length;
    (void)snprintf(text, sizeof text, "%d", job.size);
    info_set(info, "maxprocs", text);
    environment_processor_name(text, &length);
    info_set(info, "host", text);
    struct utsname system;
    if (uname(&system) == 0)
        info_set(info, "arch", system.machine);
    if (getcwd(text, sizeof text))
        info_set(info, "wdir", text);
    for (char **variable = environ; job.launched && variable && *variable; variable++) {
        const char *key = text_after(*variable, LAUNCH_KEY_PREFIX), *equals = key ? strchr(key, '=') : NULL;
        if (equals && snprintf(text, sizeof text, "%.*s", (int)(equals - key), key) > 0)
            set_if_fits(info, text, equals + 1);
    }
}

/* Reads the kernel's copy of the arguments, since MPI_Init need not be given them. */
void process_info_fill(struct info *info)
{
    /* Room for a command and for arguments that are each one character too long. */
    char text[2 * MPI_MAX_INFO_VAL + 4] = "";
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (file) {
        size_t length = fread(text, 1, sizeof text - 1, file), command_length = strlen(text);
        (void)fclose(file);
        for (size_t i = command_length + 1; i + 1 < length; i++)
            if (!text[i])
                text[i] = ' ';
        describe_command(info, command_length < MPI_MAX_INFO_VAL ? 2 : 1, (char *[]){text, text + command_length + 1});
    }
    describe_surroundings(info);
}

void process_info_create(int argc, char *argv[], struct info **created)
{
    job_join(); /* So that the answer is the same before and after MPI_Init. */
    info_create(created);
    if (argc > 0 && argv) {
        describe_command(*created, argc, argv);
        describe_surroundings(*created);
    } else {
        process_info_fill(*created);
    }
}
