/* The client for PMIx, through that project's library. */
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/settings.h"
#include "bootstrap/pmi/pmi_client.h"
#include "bootstrap/pmi/pmix_abi.h"
#include "job/job.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static struct {
    int (*init)(struct process *self, struct directive *directives, size_t count);
    int (*finalize)(const struct directive *directives, size_t count);
    int (*abort)(int status, const char *message, struct process *victims, size_t count);
    int (*put)(uint8_t scope, const char *key, struct pmix_value *value);
    int (*commit)(void);
    int (*fence)(const struct process *members, size_t member_count, const struct directive *directives, size_t count,
                 void (*done)(int status, void *context), void *context);
    int (*get)(const struct process *owner, const char *key, const struct directive *directives, size_t count,
               struct pmix_value **value);
    const char *(*error_string)(int status);
} pmix;

static struct process self;
static char problem[512];

static bool load(void)
{
    void *library = dlopen(PMIX_LIBRARY, RTLD_LAZY);
    return library && (pmix.init = dlsym(library, "PMIx_Init")) && (pmix.finalize = dlsym(library, "PMIx_Finalize")) &&
           (pmix.abort = dlsym(library, "PMIx_Abort")) && (pmix.put = dlsym(library, "PMIx_Put")) &&
           (pmix.commit = dlsym(library, "PMIx_Commit")) && (pmix.fence = dlsym(library, "PMIx_Fence_nb")) &&
           (pmix.get = dlsym(library, "PMIx_Get")) && (pmix.error_string = dlsym(library, "PMIx_Error_string"));
}

static int fetch(uint32_t rank, const char *key, struct pmix_value **value)
{
    struct process owner = self;
    owner.rank = rank;
    return pmix.get(&owner, key, NULL, 0, value);
}

/* -1 if the launcher does not say. */
static int number_of(uint32_t rank, const char *key)
{
    struct pmix_value *value;
    if (fetch(rank, key, &value) != SUCCESS)
        return -1;
    int number = value->type == TYPE_UINT32 && value->number <= INT_MAX ? (int)value->number : -1;
    free(value);
    return number;
}

static const char *own_key(const char *key, char full[static INFO_KEY_BYTES])
{
    (void)snprintf(full, INFO_KEY_BYTES, "tutti.%s", key);
    return full;
}

/* A second program cannot be served: it may be given the first one's values, and a fence may pass without a rank whose
 * first program is leaving. Version 4 cannot tell whether there was one, so each rank leaves a mark in the folder that
 * the launcher makes for the job, and removes after it. */
static bool has_run_before(void)
{
    const char *folder = getenv("PMIX_SERVER_TMPDIR");
    if (!folder)
        return false;
    char *path = format_text("%s/tutti-%s-%u", folder, self.namespace, self.rank);
    bool is_marked = mknod(path, S_IFREG | S_IRUSR, 0) != 0 && errno == EEXIST;
    free(path);
    return is_marked;
}

static void finish(void)
{
    pmix.finalize(NULL, 0);
}

static const char *start(void)
{
    if (!load()) {
        (void)snprintf(problem, sizeof problem,
                       "%s. Install PMIx's library, or name its folder in LD_LIBRARY_PATH; srun --mpi=pmi2 needs none",
                       dlerror());
        return problem;
    }
    sigset_t usual = process_block_signals(); /* The library starts a thread, which must not take the program's. */
    int status = pmix.init(&self, NULL, 0);
    process_restore_signals(&usual);
    if (status != SUCCESS) {
        (void)snprintf(problem, sizeof problem,
                       "PMIx_Init has failed with %s. LD_LIBRARY_PATH can select the launcher's own libpmix.so.2; srun "
                       "--mpi=pmi2 needs none",
                       pmix.error_string(status));
        return problem;
    }
    int size = number_of(RANK_WILDCARD, "pmix.job.size");
    if (size < 1 || self.rank >= (uint32_t)size)
        return "the launcher gives no size for the job that this rank fits in";
    if (size > 1 && has_run_before()) {
        finish();
        return "another program has run as this rank. PMIx " PMI_SERVES_ONE;
    }
    job.rank = (int)self.rank;
    job.size = size;
    job.appnum = number_of(self.rank, "pmix.appnum");
    job.universe_size = number_of(RANK_WILDCARD, "pmix.univ.size");
    return NULL;
}

static void die_on_error(int status, const char *call)
{
    if (status != SUCCESS)
        die("cannot exchange addresses through PMIx: %s has failed with %s; another rank may have ended", call,
            pmix.error_string(status));
}

static void put(const char *key, const void *bytes, size_t length)
{
    struct pmix_value value = {.type = TYPE_BYTES, .bytes = (char *)bytes, .length = length};
    die_on_error(pmix.put(SCOPE_GLOBAL, own_key(key, (char[INFO_KEY_BYTES]){0}), &value), "PMIx_Put");
}

static sem_t fence_over;
static int fence_status;

static void on_fence(int status, void *unused UNUSED)
{
    fence_status = status;
    sem_post(&fence_over);
}

static void await_fence(void)
{
    struct timespec due = {.tv_sec = time(NULL) + 1 + settings.stall_time};
    if (settings.stall_time) {
        if (TEMP_FAILURE_RETRY(sem_timedwait(&fence_over, &due)) == 0)
            return;
        pmi_report_stall();
    }
    TEMP_FAILURE_RETRY(sem_wait(&fence_over));
}

/* The values go to every host's daemon, so that a get works also when its owner's host has finished. */
static void fence(void)
{
    static const struct directive collect = {"pmix.collect", 0, {.type = TYPE_BOOL, .flag = true}};
    die_on_error(pmix.commit(), "PMIx_Commit");
    sem_init(&fence_over, 0, 0);
    int status = pmix.fence(NULL, 0, &collect, 1, on_fence, NULL);
    if (status != DONE_AT_ONCE) {
        die_on_error(status, "PMIx_Fence");
        await_fence();
        die_on_error(fence_status, "PMIx_Fence");
    }
}

static size_t get(int rank, const char *key, void *bytes, size_t capacity)
{
    struct pmix_value *value;
    die_on_error(fetch((uint32_t)rank, own_key(key, (char[INFO_KEY_BYTES]){0}), &value), "PMIx_Get");
    if (value->type != TYPE_BYTES || value->length > capacity)
        die("PMIx has given another value for the %s of rank %d than was put", key, rank);
    size_t length = value->length;
    memcpy(bytes, value->bytes, length);
    free(value->bytes);
    free(value);
    return length;
}

static void abort_all(int status)
{
    pmix.abort(status, "", NULL, 0);
}

const struct pmi_client pmix_client = {{"PMIX_NAMESPACE", "PMIX_RANK"}, start, finish, put, fence, get, abort_all};
