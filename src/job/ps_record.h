/* The ps record, by which `tutti ps` finds a job: a memory file that a process keeps open. It is read through
 * /proc/PID/fd, which the kernel shows only to the owner. It holds neither the job's id nor a key. */
#pragma once

#include "base/serial.h"
#include "job/job.h"
#include "job/wait_report.h"

/* A restarted job may run an older mpiexec, so the record and the root's answers have a version of their own. Raising
 * it hides such jobs from `tutti ps`; tests/unit/serial.c tells when it is due. */
#define PS_RECORD_FILE "tutti-ps-v1"

/* The kinds of the root's answers: see launcher/monitor/ps_server.h. */
enum { PS_HOST = 1, PS_WAIT, PS_USAGE };

enum ps_record_role {
    ROLE_ROOT,
    ROLE_AGENT, /* on another host than the root's */
    ROLE_RANK,  /* of a world with no mpiexec */
};

struct ps_record {
    int32_t role;
    int32_t pid; /* tells the publisher from its forks */
    int32_t size, host_count;
    int32_t rank, root_pid;
    uint64_t tag;        /* the same for the ranks of a job */
    int64_t reported_at; /* the time of `wait_report` */
    struct wait_report wait_report;
    char socket[48]; /* where a root answers */
    char root_host[256];
    char command[256]; /* empty for a rank, whose command line is read from /proc */
    bool is_spawned;
};

/* The file's size. It has room for what the serializer adds to large numbers. */
enum { PS_RECORD_BYTES = sizeof(struct ps_record) + 64 };

/* Fills in the pid. If a limit forbids the file, the job runs unlisted. */
void ps_record_publish(const struct ps_record *record);
void ps_record_withdraw(void);

/* Does nothing unless a record is published. */
void ps_record_set_wait(const struct wait_report *wait_report);

/* From the file of another process. False if it is damaged. */
bool ps_record_decode(const char bytes[static PS_RECORD_BYTES], struct ps_record *record);
pass_function pass_ps_record;

/* A hash, since the id is a secret. */
uint64_t ps_record_tag_of(struct job_id id);
