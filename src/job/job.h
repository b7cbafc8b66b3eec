/* The job that this process belongs to, as the library sees it. */
#pragma once

#include "base/compiler.h"
#include "base/process.h"

/* When a rank dies, the launcher or the group's leader knows why and ends the job. It gets this long to be first. */
enum { LAUNCHER_HEAD_START_SECONDS = 2 };

struct job_id {
    uint64_t high, low;
};

struct job {
    struct job_id id;
    int rank, size;
    int local_rank, local_size; /* among the ranks on this host */
    int host_count;
    int appnum, universe_size;
    bool launched;       /* false in a process that was started alone */
    bool oversubscribed; /* the host's ranks outnumber its CPUs or its quota; the same on all of them */
    char host[HOST_NAME_BYTES];
    char parent_port[256]; /* empty unless the job was spawned */

    /* After a checkpoint, the id and the placement above are new. What ranks must agree on, although some have worked
     * it out before and some after, uses these. */
    struct job_id first_id;
    int first_host_count;
    bool first_oversubscribed, first_uses_shm;
    int rejoins;
};

extern HIDDEN struct job job;

/* Fills in `job`, by a bootstrap method or as a job of one, or dies with the cause. Later calls do nothing. */
void job_join(void);

/* Gives back what job_join took. Called once, when the library is unloaded. */
void job_leave(void);

/* Maps `bytes` of zeroed memory that all of this host's ranks share, or dies with the cause. Each of them calls it
 * once, with the same size, and none waits for another. The caller unmaps it. */
void *job_map_segment(size_t bytes);

/* Maps a later part of the same memory, which grows to hold it. Returns null and sets errno if it cannot. */
void *job_map_shared(int64_t offset, size_t bytes);

/* Has Yama let this host's other ranks copy from and to this process, if that can be done for them alone. */
void job_admit_local_ranks(void);

/* From 0 to host_count - 1. */
int job_host_of(int rank);
int job_first_host_of(int rank); /* by the placement with which the job began */

/* -1 for a rank on another host. */
int job_local_rank_of(int rank);
int job_rank_of_local(int local_rank);

/* Whether it is the job's id, or was before a checkpoint; a message may be that old. */
bool job_has_had_id(struct job_id id);

/* For a checkpoint: gives up the segment's file and all sockets to the agent; and joins as the next round. */
void job_suspend(void);
void job_rejoin(void);

/* Tells the agent whether MPI is in use, so that it can tell an orderly exit from a death. */
void job_set_active(bool active);

/* Has mpiexec end the job if that peer exits without having started MPI. It is enough for each member of a group to
 * name the next: if some start and some do not, one that does is followed by one that does not. */
void job_count_on(int peer);

/* These enclose each use of MPI, and do nothing without mpiexec --report. */
void job_start_profile(void);
void job_send_profile(void);

/* Ends the whole job with `status`. The launcher prints the rank, the host and `why`, once. Works before job_join. */
_Noreturn void job_abort(int status, const char *why);

/* Dies unless this condition, on data about the job that another process has sent, holds. */
void job_check_intact(bool is_possible);

/* Random. Dies if the kernel refuses. */
struct job_id job_id_draw(void);

/* A fault-tolerant job and those that it spawns are a family: they hear of each other's deaths. Their ids begin alike.
 */
enum { FAMILY_SHIFT = 40 };
static inline int job_id_family(struct job_id id)
{
    return (int)(id.high >> FAMILY_SHIFT);
}

/* Of the k-th MPI program that the ranks of a launch run. */
static inline struct job_id job_id_of_round(struct job_id launch, int round)
{
    return (struct job_id){launch.high, launch.low ^ mix64((uint64_t)round)};
}

/* The status for an abort with `code`. Only its low byte survives exit, and a failure must not become a success. */
static inline int job_exit_status(int code)
{
    return code != 0 && (code & 0xff) == 0 ? 1 : code & 0xff;
}
