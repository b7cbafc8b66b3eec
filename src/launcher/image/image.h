/* The image of one rank's tree of processes: what CRIU is told in order to make it, and to restore it. */
#pragma once

#include "launcher/image/criu.h"
#include "launcher/image/inherited.h"

/* The pipes whose other ends are the agent's. The first three are the standard streams. */
enum { IMAGE_PIPE_WAKE = 3, IMAGE_PIPE_LIFELINE, IMAGE_PIPES };

/* What a restore must know beside CRIU's files. */
struct rank_image {
    int pid;                    /* of the top process, as it knows itself */
    int space;                  /* which of its host's pid namespaces it is in; 0 is the agent's */
    int64_t pipes[IMAGE_PIPES]; /* inodes, or 0 */
    int64_t clocks[2];          /* monotonic and since the boot, in seconds */
    bool has_groups;            /* that a user namespace would hide, and CRIU could then not restore */
    struct inherited inherited;
    struct blob record; /* that image_read has read this from */
};

/* Results of type char * are NULL, or a message that the caller frees. */

/* Starts CRIU, which leaves the tree stopped if it succeeds, and as it was otherwise. */
char *image_dump(struct criu_run *run, struct rank_image *image, const char *part);

char *image_read(const char *part, struct rank_image *image);
void image_free(struct rank_image *image);

/* Adds what this image needs. The caller frees the pids. */
void image_add_needs(const struct rank_image *image, const char *part, struct pid_space_needs *needs);

/* Starts CRIU, which leaves the tree stopped, as a child of this process. It gets new `pipes`, each of which may be -1.
 */
char *image_restore(struct criu_run *run, const struct rank_image *image, const char *generation, int rank,
                    const int pipes[IMAGE_PIPES]);

/* The options that all dumps have, or if `dumped` is 0, all restores. */
void image_add_action(struct words *command, const char *folder, pid_t dumped);

/* 0 if the descriptor is no pipe. */
int64_t image_pipe_inode(int descriptor);

/* The pid that a process has in its own namespace, or 0. */
pid_t image_own_pid(pid_t pid);
