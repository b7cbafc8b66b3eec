/* What CRIU is told in order to make a rank's image, and to restore it. */
#include "launcher/image/image.h"

#include "base/text.h"
#include "checkpoint/checkpoint.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define RECORD "imager"

enum { STOP_SECONDS = 600 }; /* for CRIU to stop a rank, whose threads may be waiting for a disk */

static int64_t read_clock(size_t which)
{
    struct timespec now;
    clock_gettime(which ? CLOCK_BOOTTIME : CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static void pass_image(struct serial *serial, void *object)
{
    struct rank_image *image = object;
    pass_int(serial, &image->pid, 1, INT_MAX);
    pass_int(serial, &image->space, 0, INT_MAX);
    for (int i = 0; i < IMAGE_PIPES; i++)
        pass_int64(serial, &image->pipes[i]);
    for (size_t i = 0; i < COUNT_OF(image->clocks); i++)
        pass_int64(serial, &image->clocks[i]);
    pass_flag(serial, &image->has_groups);
    pass_inherited(serial, &image->inherited);
}

int64_t image_pipe_inode(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) == 0 && S_ISFIFO(file.st_mode) ? (int64_t)file.st_ino : 0;
}

pid_t image_own_pid(pid_t pid)
{
    char path[32], *line = NULL;
    (void)snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = fopen(path, "re");
    pid_t own = 0;
    for (size_t room = 0; file && !own && getline(&line, &room, file) > 0;)
        if (text_after(line, "NSpid:\t"))
            own = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
    free(line);
    if (file)
        (void)fclose(file);
    return own;
}

struct image_request {
    const struct rank_image *image;
    const char *part, *generation;
    int rank;
    const int *pipes;
};

/* A rank leads no session, which makes it a "shell job". The checkpoint has its own record of the files' contents. */
void image_add_action(struct words *command, const char *folder, pid_t dumped)
{
    words_add(command, dumped ? "dump" : "restore");
    words_add(command, format_text("--images-dir=%s", folder));
    words_add_each(command, "--shell-job --leave-stopped --file-locks --file-validation=filesize");
    if (dumped) {
        words_add(command, format_text("--tree=%d", dumped));
        words_add(command, format_text("--timeout=%d", STOP_SECONDS));
        words_add(command, "--ghost-limit=4095M"); /* the most that it takes for a deleted file */
    } else {
        /* It can leave no statistics in that folder. */
        words_add_each(command, "--restore-detached --restore-sibling --skip-file-rwx-check --work-dir=/proc");
    }
}

static char *prepare_dump(struct words *command, const void *argument)
{
    const struct image_request *request = argument;
    image_add_action(command, request->part, request->image->pid);
    inherited_leave_out(command, request->image->inherited);
    struct words replaced = {0};
    checkpoint_list_replaced(request->image->pid, &replaced);
    for (int i = 0; i < replaced.count; i++)
        words_add(command, format_text("--external=%s", replaced.items[i]));
    return NULL;
}

char *image_dump(struct criu_run *run, struct rank_image *image, const char *part)
{
    image->has_groups = pid_space_would_hide_groups();
    for (size_t i = 0; i < COUNT_OF(image->clocks); i++)
        image->clocks[i] = read_clock(i) + (run->space ? run->space->clock_lead : 0);
    image->inherited = inherited_own();
    struct blob record = serialize(pass_image, image);
    char *failure = checkpoint_put(part, RECORD, record);
    free(record.bytes);
    return failure ? failure : criu_start(run, prepare_dump, &(struct image_request){image, .part = part});
}

char *image_read(const char *part, struct rank_image *image)
{
    char *failure = checkpoint_get(part, RECORD, &image->record);
    if (failure || deserialize(pass_image, image, image->record.bytes, image->record.length))
        return failure;
    return format_text("%s/" RECORD " is damaged", part);
}

void image_free(struct rank_image *image)
{
    free(image->inherited.items);
    free(image->record.bytes);
}

void image_add_needs(const struct rank_image *image, const char *part, struct pid_space_needs *needs)
{
    needs->may_enter_user_namespace = !image->has_groups;
    /* After a reboot, a sleep until a time on these clocks would last as long as the host had been up. For root, CRIU
     * sets them itself. */
    for (size_t i = 0; i < COUNT_OF(image->clocks) && !criu_is_real_root(); i++)
        if (image->clocks[i] > read_clock(i))
            needs->clock_lead = max64(needs->clock_lead, image->clocks[i] + STOP_SECONDS - read_clock(i));

    /* CRIU writes a file core-ID.img for each thread. */
    DIR *files = opendir(part);
    for (const struct dirent *entry; files && (entry = readdir(files));) {
        const char *id = text_after(entry->d_name, "core-");
        if (!id)
            continue;
        needs->pids = reallocate(needs->pids, needs->count + 1, sizeof *needs->pids);
        needs->pids[needs->count++] = (pid_t)strtol(id, NULL, 10);
    }
    if (files)
        closedir(files);
}

static char *prepare_restore(struct words *command, const void *argument)
{
    const struct image_request *request = argument;
    image_add_action(command, checkpoint_part(request->generation, "rank", request->rank), 0);
    inherited_replace(command, request->image->inherited);
    const int64_t *inodes = request->image->pipes;
    for (int i = 0; i < IMAGE_PIPES; i++) {
        bool is_merged = i == STDERR_FILENO && inodes[i] == inodes[STDOUT_FILENO];
        if (inodes[i] && image_pipe_inode(request->pipes[i]) && !is_merged)
            criu_inherit(command, request->pipes[i], format_text("pipe:[%" PRId64 "]", inodes[i]));
    }
    struct checkpoint_stand_in *stand_ins;
    int count;
    char *failure = checkpoint_open_stand_ins(request->generation, request->rank, &stand_ins, &count);
    for (int i = 0; !failure && i < count; i++)
        criu_inherit(command, stand_ins[i].descriptor, stand_ins[i].name);
    return failure;
}

char *image_restore(struct criu_run *run, const struct rank_image *image, const char *generation, int rank,
                    const int pipes[IMAGE_PIPES])
{
    inherited_prepare(image->inherited);
    return criu_start(run, prepare_restore, &(struct image_request){image, NULL, generation, rank, pipes});
}
