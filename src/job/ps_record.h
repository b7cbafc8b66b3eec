/* The name plate by which `tutti ps` finds a job: a memory file that a process keeps open. It is read through
 * /proc/PID/fd, which the kernel shows only to the owner. It holds neither the job's id nor a key. */
#pragma once

#include "job/job.h"
#include "job/wait_report.h"

/* Raise the number when `struct ps_record` changes. */
#define PS_RECORD_FILE "tutti-plate-1"

enum ps_record_role {
    ROLE_ROOT,
    ROLE_AGENT, /* on another host than the root's */
    ROLE_RANK,  /* of a world with no mpiexec */
};

struct ps_record {
    int32_t role;
    int32_t pid; /* tells the bearer from its forks */
    int32_t size, host_count;
    int32_t rank, root_pid;
    uint64_t tag;    /* the same for the ranks of a job */
    int64_t told_at; /* the time of `standing` */
    struct wait_report wait_report;
    char socket[48]; /* where a root answers */
    char root_host[256];
    char command[256]; /* empty for a rank, whose own it is */
    bool is_spawned;
};

/* Fills in the pid, and returns the plate as others see it. Null if a limit forbids it: the job then runs unlisted. */
struct ps_record *ps_record_publish(struct ps_record *ps_record);
void ps_record_withdraw(void);

/* For one that another process has written: ends its texts, and says whether its numbers are possible. */
bool ps_record_validate(struct ps_record *ps_record);

/* The id cannot be had from it. */
uint64_t ps_record_tag_of(struct job_id id);
