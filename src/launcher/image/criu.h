/* Finds CRIU, runs it, and says why it has failed. */
#pragma once

#include "base/cpus.h"
#include "base/words.h"
#include "launcher/image/pid_space.h"

/* The program that the setting `criu` names, or else `criu` in PATH or a folder for root's programs; or NULL. */
const char *criu_path(void);

/* If it is not found: a phrase for a host or a rank, "has no ...", with the way out. */
const char *criu_absence(void);

/* By the setting, whether or not it is there. */
bool criu_is_named(void);

/* Whether it can work on this process's children as they are, without a user namespace around them. */
bool criu_has_privilege(void);

/* Root of a user namespace is an ordinary user to most of the kernel. */
bool criu_is_real_root(void);

struct criu_run {
    const struct pid_space *space; /* where it runs, if that is open; or NULL */
    const struct cpu_mask *share;  /* its CPUs, which restored threads inherit; or NULL */
    pid_t pid;                     /* it leads a session */
    int log;
    bool was_stuck;
};

/* Results of type char * are NULL, or the cause and the way out, which the caller frees. */

/* It runs in the child, where it sees the files and mounts that CRIU will, and adds the action and its options. */
typedef char *criu_preparation(struct words *command, const void *argument);

/* For that: what the image knows as `name` is to be restored from `descriptor`. */
void criu_inherit(struct words *command, int descriptor, const char *name);

char *criu_start(struct criu_run *self, criu_preparation *prepare, const void *argument);
char *criu_finish(struct criu_run *self, int wait_status);

/* CRIU waits forever for a thread that it has failed to restore. This kills it if its log tells of one. */
void criu_end_if_stuck(struct criu_run *self);

/* criu_finish's result from CRIU's log, which it changes. */
char *criu_explain(char *log, int wait_status);

/* Where the logs of its failures are kept. */
const char *criu_temporary_folder(void);
