/* Asks addr2line for the file and line of a place in a program. */
#include "launcher/monitor/source_line.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* For all questions together, so that a huge program's deadlock is still explained within five seconds. */
static int64_t time_left = 3 * SECOND;

static bool read_in_time(int pipe, char *answer, size_t room)
{
    int64_t began = clock_nanoseconds();
    bool is_ready = poll(&(struct pollfd){pipe, POLLIN, 0}, 1, (int)(time_left / MILLISECOND)) > 0;
    time_left -= clock_nanoseconds() - began;
    return is_ready && read(pipe, answer, room) > 0;
}

char *source_line_find(const char *program, uint64_t offset)
{
    char address[24], answer[512] = "";
    int ends[2];
    pid_t pid;
    if (!*program || time_left <= 0 || pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    snprintf(address, sizeof address, "%#" PRIx64, offset);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    char *words[] = {"addr2line", "--basenames", "-e", (char *)program, address, NULL};
    bool runs = posix_spawnp(&pid, words[0], &actions, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    bool has_answer = runs && read_in_time(ends[0], answer, sizeof answer - 1);
    close(ends[0]);
    if (runs && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    char *discriminator = strstr(answer, " (");
    if (discriminator)
        *discriminator = '\0';
    return has_answer && !strchr(answer, '?') ? duplicate_text(text_trim(answer)) : NULL;
}
