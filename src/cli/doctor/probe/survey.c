/* Checks what a host provides for a job: its library, CPUs, limits, directory and programs. */
#include "gpu/survey.h"
#include "base/cpus.h"
#include "cli/doctor/probe/probe.h"
#include "launcher/program/program.h"

#include <errno.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SPARE = 64,            /* descriptors or processes, for the program itself and the login */
    THREADS_PER_RANK = 2,  /* with the service thread */
    ROOMY_BYTES = 1 << 30, /* less than this stops ordinary programs, even if MPI starts */
};

static void check_version(const char *wanted)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING], name[32] = "", number[32] = "";
    MPI_Get_library_version(version, &(int){0});
    (void)sscanf(version, "%31s %31[0-9.]", name, number);
    if (strcmp(name, "Tutti") == 0 && strcmp(number, wanted) == 0)
        answer(GRADE_OK, "version", "Tutti %s", number);
    else
        answer(GRADE_BROKEN, "version", "the library is %s %s; install Tutti %s there", name, number, wanted);
}

static void check_cpus(long ranks)
{
    struct cpu_mask allowed = cpus_allowed();
    int count = cpus_count(&allowed);
    double quota = cpus_quota("");
    if (quota < count && quota < (double)ranks)
        answer(GRADE_WARNING, "CPUs",
               "%d, but the cgroup's quota is %g, so %ld ranks would be throttled; start fewer, or raise the quota "
               "(cpu.max, docker --cpus)",
               count, quota, ranks);
    else if (count < ranks)
        answer(GRADE_WARNING, "CPUs", "%d for %ld ranks, which would take turns; start fewer, or allow more CPUs",
               count, ranks);
    else if (isinf(quota))
        answer(GRADE_OK, "CPUs", "%d, with no quota", count);
    else
        answer(GRADE_OK, "CPUs", "%d, with a quota of %g", count, quota);
}

static void check_limits(long ranks, long peers)
{
    const struct {
        const char *option, *name, *use;
        int resource;
        rlim_t unit, wanted;
    } limits[] = {
        {"-Hn", "nofile", "a rank takes a descriptor for each peer on another host", RLIMIT_NOFILE, 1,
         (rlim_t)peers + SPARE},
        {"-f", "fsize", "shared memory and windows count as files", RLIMIT_FSIZE, 1024, ROOMY_BYTES},
        {"-v", "as", "each rank maps the shared memory of all", RLIMIT_AS, 1024, ROOMY_BYTES},
        {"-u", "nproc", "each rank and each of its threads counts", RLIMIT_NPROC, 1,
         (rlim_t)ranks * THREADS_PER_RANK + SPARE},
    };
    char ample[160] = "", *end = ample;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit both;
        getrlimit(limits[i].resource, &both);
        /* Tutti raises the soft limit on descriptors by itself. */
        rlim_t limit = limits[i].resource == RLIMIT_NOFILE ? both.rlim_max : both.rlim_cur;
        unsigned long long shown = limit / limits[i].unit, wanted = limits[i].wanted / limits[i].unit;
        if (limit < limits[i].wanted)
            answer(GRADE_WARNING, "limits",
                   "ulimit %s is %llu, and %s; raise it to %llu or more (the item '%s' in /etc/security/limits.conf)",
                   limits[i].option, shown, limits[i].use, wanted, limits[i].name);
        else if (limit == RLIM_INFINITY)
            end += sprintf(end, ", %s unlimited", limits[i].option);
        else
            end += sprintf(end, ", %s %llu", limits[i].option, shown);
    }
    if (*ample)
        answer(GRADE_OK, "limits", "ulimit%s", ample + 1);
}

static void answer_for_gpus(enum gpu_finding finding, const char *text)
{
    answer(finding == GPU_FACT ? GRADE_OK : GRADE_WARNING, "GPUs", "%s", text);
}

/* In a child, since the driver's threads would keep check_imaging out of a user namespace. */
static void check_gpus(void)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        gpu_survey(answer_for_gpus);
        _exit(0);
    }
    if (child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status))
        answer(GRADE_WARNING, "GPUs", "the CUDA driver crashes (%s); see whether nvidia-smi works",
               strsignal(WTERMSIG(status)));
}

static void check_files(const char *directory, char **programs)
{
    if (chdir(directory) != 0) {
        answer(*programs ? GRADE_BROKEN : GRADE_WARNING, "directory",
               "cannot enter %s: %s; make it there, or choose another with -wdir", directory, strerror(errno));
        return;
    }
    for (; *programs; programs++) {
        char *path = program_find(*programs);
        if (!path)
            answer(GRADE_BROKEN, "program", "%s is not there; copy it, or correct its path", *programs);
        else if (access(path, X_OK) != 0)
            answer(GRADE_BROKEN, "program", "%s may not be run there; allow that with chmod +x", path);
        free(path);
    }
}

void survey_host(char **arguments)
{
    long ranks = strtol(arguments[1], NULL, 10), peers = strtol(arguments[2], NULL, 10);
    check_version(arguments[0]);
    check_cpus(ranks);
    check_limits(ranks, peers);
    check_gpus();
    check_files(arguments[3], arguments + 4);
    check_imaging();
}
