/* What a node of the tree asks the next one to start, and its form on the wire. */
#pragma once

#include "job/job.h"
#include "job/map.h"
#include "job/ps_record.h"
#include "launcher/plan/plan.h"
#include "net/rpc_server.h"

struct launch_host {
    struct plan_host login;
    char **cpus;      /* from a rank file, for each of its ranks; or NULL */
    const char *task; /* in a Slurm step, the address and the port at which its task listens; or NULL */
};

/* See direct.h. */
struct root_address {
    struct rpc_address server;
    char origin[INET6_ADDRSTRLEN]; /* its host as another has seen it, since a name need not resolve; or empty */
    int encrypt;                   /* its setting */
};

struct launch {
    struct job_id id;
    struct rank_map map;
    int host_count, universe_size, input_rank;
    const char *input_ranks; /* if they are PLAN_INPUT_SEVERAL */
    bool merges_errors, is_fault_tolerant, has_page, is_traced;
    struct binding binding;
    const char *directory; /* mpiexec's, as is the environment */
    char **environment;
    struct plan_program *programs;
    int program_count;
    const char *parent_port, *root_host;
    int root_pid;

    const char *checkpoints; /* the folder of --checkpoint; or NULL */
    int checkpoint_signal;
    const char *restored;       /* the generation of a checkpoint from which the ranks come; or NULL */
    struct rank_map former_map; /* where they were then */
    char **changed_settings;
    bool accepts_changed_files;

    const char *remote_arguments;         /* NULL: none */
    const char *remote_command, *mpiexec; /* the latter's path on the other hosts */
    int fan_out, time_left, verbosity;    /* as the root has them; time_left is the setting launch_timeout */
    bool calls_root;                      /* the receiver is to */
    struct root_address root;

    /* The receiver's own host, and after it those that it is to start. */
    int first_host, end_host;
    struct launch_host *hosts;
};

/* For a spawned job: the job_id_family that its id is to have, or -1. */
extern int launch_family;

/* The launch of all hosts. It refers to `plan`, and lasts as long as the process. */
struct launch launch_of_plan(const struct plan *plan);

static inline const struct launch_host *launch_host(const struct launch *launch, int host)
{
    return &launch->hosts[host - launch->first_host];
}

static inline const char *launch_host_name(const struct launch *launch, int host)
{
    return launch_host(launch, host)->login.name;
}

bool launch_reads_input(const struct launch *launch, int rank);

/* The number of the program that `rank` runs. */
int launch_program_of(const struct launch *launch, int rank);

/* Publishes this process's ps record. Only a root has a socket. */
void launch_list_for_ps(const struct launch *launch, enum ps_record_role role, const char *socket);

/* Leaves out the hosts outside the range. The caller frees the bytes. */
struct blob launch_encode(const struct launch *launch, int first_host, int end_host);

/* False if the bytes are no launch. Its texts point into `bytes`. */
bool launch_decode(const char *bytes, size_t length, struct launch *launch);
