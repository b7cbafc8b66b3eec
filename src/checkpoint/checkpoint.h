/* The checkpoint folder (docs/checkpoint-format.md). It holds generations, of which the manifest names one. A
 * generation has the root's records, and parts: a flat folder for each rank, and any others, each sealed by one host.
 *
 * A result of type char * is NULL, or a message with the cause and the way out, which the caller frees. All functions
 * block and keep no state but their arguments, so the slow ones may run in a thread or a child. */
#pragma once

#include "base/serial.h"
#include "base/words.h"

#include <sys/types.h>

/* ---- For the root ---- */

struct checkpoint {
    char *folder;     /* absolute, as are the next two */
    char *generation; /* all that hosts need to be told */
    char *mpiexec;    /* the kept one, if this program is another build; only checkpoint_open sets it */
    uint64_t lineage; /* names a job through all its restarts */
    int64_t number;   /* of the generation, from 1 */
    int64_t time;     /* of its beginning, in seconds since 1970 */
    int lock;
    bool is_begun;
};

/* Makes `folder` if need be, locks it, clears away failed attempts and starts a generation. A checkpoint of another
 * lineage is refused, unless `replaces`. After a failure there is nothing to close. */
char *checkpoint_begin_generation(struct checkpoint *self, const char *folder, uint64_t lineage, bool replaces);

/* Once every host has sealed its parts: keeps this mpiexec, makes the generation count, and removes the last. Slow. */
char *checkpoint_commit(const struct checkpoint *self);

/* Foresees whether this absolute path could take a checkpoint, without making it. */
char *checkpoint_check_folder(const char *folder);

/* Whether `folder` has a manifest, sound or not. */
bool checkpoint_exists(const char *folder);

/* Verifies the manifest, the kept mpiexec and the root's records, and keeps writers out until checkpoint_close. If
 * `mpiexec` is set, only that program can read the rest. After a failure there is nothing to close. */
char *checkpoint_open(struct checkpoint *self, const char *folder);

/* Unlocks the folder. A generation that was begun and not committed is removed, which can be slow. */
void checkpoint_close(struct checkpoint *self);

/* Removes the checkpoint of this lineage, and the folder if nothing else is in it. */
char *checkpoint_remove(const char *folder, uint64_t lineage);

/* ---- Records: named bytes in a generation or a part, covered by its checksums ---- */

char *checkpoint_put(const char *generation_or_part, const char *name, struct blob bytes);

/* The caller frees the bytes. */
char *checkpoint_get(const char *generation_or_part, const char *name, struct blob *bytes);

/* ---- For a host that saves ---- */

/* The path of a part, such as ("rank", 3) or ("host", 0). The caller frees it. */
char *checkpoint_part(const char *generation, const char *kind, int number);

/* Fails with the way out if this host does not see the generation. */
char *checkpoint_make_part(const char *part);

/* Before a rank is imaged: adds CRIU's names (for --external) of the files that the processes under `pid` map although
 * they have been replaced on disk. The caller frees the words. */
void checkpoint_list_replaced(pid_t pid, struct words *names);

/* While these ranks are stopped, after they have been imaged: records their files and the CPU in their parts, and keeps
 * Tutti's own files. `pids` are the tops of their trees of processes. Slow. */
char *checkpoint_note_ranks(const char *generation, const int *ranks, const pid_t *pids, int count);

/* Makes all in a part private, sums it, and puts it on disk, with the files that its rank has written. The ranks may
 * run meanwhile. Slow. */
char *checkpoint_seal(const char *part);

/* ---- For a host that restarts ---- */

/* Checks the owner, modes and checksums of all in a part. Slow. */
char *checkpoint_verify(const char *part);

/* Checks the CPU and the program's files for these ranks, whose parts are verified, and changes nothing. With
 * `accepts`, changed data files are no reason to refuse. `*notes` gets lines for the user, or stays NULL. Slow. */
char *checkpoint_check_ranks(const char *generation, const int *ranks, int count, bool accepts, char **notes);

/* Once all checks on all hosts have passed, and before any rank runs: cuts back the files that have grown. */
char *checkpoint_cut_files(const char *generation, const int *ranks, int count, char **notes);

/* A file that CRIU is to use in place of the one that it knows as `name`: --inherit-fd fd[DESCRIPTOR]:NAME. */
struct checkpoint_stand_in {
    char *name;
    int descriptor; /* with O_CLOEXEC */
};

/* Kept libraries, and changed files that were accepted. The caller closes them, and frees the names and the array. */
char *checkpoint_open_stand_ins(const char *generation, int rank, struct checkpoint_stand_in **stand_ins, int *count);

/* For the root: lines that name the files in the ranks' working directories that have changed since, or NULL. It leaves
 * out the files that the ranks had open, and this process's own output. */
char *checkpoint_name_changes(const struct checkpoint *self);
