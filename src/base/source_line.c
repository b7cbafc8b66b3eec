/* Asks addr2line about places in a program, and the program's symbol table where that has no answer. */
#include "base/source_line.h"

#include "base/clock.h"
#include "base/mapped_file.h"
#include "base/words.h"

#include <inttypes.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

/* For all questions together, so that a huge program's deadlock is still explained within five seconds. */
enum { ALLOWED_SECONDS = 3 };
static int64_t time_left = ALLOWED_SECONDS * SECOND;

void source_lines_renew_time(void)
{
    time_left = ALLOWED_SECONDS * SECOND;
}

static char *read_in_time(int pipe)
{
    char *text = duplicate_text(""), piece[4096];
    int64_t deadline = clock_nanoseconds() + time_left;
    for (ssize_t length = 1; length > 0 && time_left > 0; time_left = deadline - clock_nanoseconds()) {
        bool is_ready = poll(&(struct pollfd){pipe, POLLIN, 0}, 1, (int)(time_left / MILLISECOND) + 1) > 0;
        length = is_ready ? read(pipe, piece, sizeof piece) : 0;
        append_text(&text, "%.*s", (int)max64(length, 0), piece);
    }
    return text;
}

/* For each offset, a line that repeats it, and pairs of lines with a function and a place. Null if it cannot run. */
static char *run_addr2line(const char *program, const uint64_t *offsets, int count)
{
    int ends[2];
    if (!*program || time_left <= 0 || pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    struct words words = words_copy((char *[]){"addr2line", "-aCfis", "-e", (char *)program, NULL});
    for (int i = 0; i < count; i++)
        words_add(&words, format_text("0x%" PRIx64, offsets[i]));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    bool runs = posix_spawnp(&pid, words.items[0], &actions, NULL, words.items, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char *answer = runs ? read_in_time(ends[0]) : NULL;
    close(ends[0]);
    if (runs && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    while (count--)
        free(words.items[--words.count]);
    free(words.items);
    return answer;
}

static const char *find_symbol(const struct mapped_file *file, uint64_t offset)
{
    const ElfW(Ehdr) *header = file_part(file, 0, sizeof *header, 1);
    const ElfW(Shdr) *sections =
        header ? file_part(file, header->e_shoff, header->e_shnum * sizeof *sections, sizeof(size_t)) : NULL;
    for (const ElfW(Shdr) *table = sections; table && table < sections + header->e_shnum; table++) {
        if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) || table->sh_link >= header->e_shnum)
            continue;
        size_t names_size = sections[table->sh_link].sh_size;
        const char *names = file_part(file, sections[table->sh_link].sh_offset, names_size, 1);
        const ElfW(Sym) *symbols = file_part(file, table->sh_offset, table->sh_size, sizeof(size_t));
        if (!symbols || !names || !names_size || names[names_size - 1])
            continue;
        for (const ElfW(Sym) *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol; symbol++)
            if (ELF32_ST_TYPE(symbol->st_info) == STT_FUNC && offset - symbol->st_value < symbol->st_size &&
                symbol->st_name < names_size)
                return names + symbol->st_name;
    }
    return NULL;
}

void source_lines_find(const char *program, const uint64_t *offsets, int count, source_line_receiver *receive,
                       void *argument)
{
    char *answer = run_addr2line(program, offsets, count), *rest = answer;
    struct mapped_file file = file_map(program);
    for (int i = 0; i < count; i++) {
        strsep(&rest, "\n");
        do {
            char *function = strsep(&rest, "\n"), *line = strsep(&rest, "\n");
            char *discriminator = line ? strstr(line, " (discriminator") : NULL;
            if (discriminator)
                *discriminator = '\0';
            bool has_function = function && rest && *function != '?', has_line = line && rest && !strchr(line, '?');
            if (has_line && strncmp(line, "mpi.h:", strlen("mpi.h:")) == 0 && *rest && strncmp(rest, "0x", 2) != 0)
                continue; /* one of the header's few inline functions; its caller follows */
            /* Without a line, addr2line names the nearest symbol, however far away that has ended. */
            const char *symbol = has_line ? NULL : find_symbol(&file, offsets[i]);
            receive(argument, i, has_function && (has_line || symbol) ? function : symbol, has_line ? line : NULL);
        } while (rest && *rest && strncmp(rest, "0x", 2) != 0);
    }
    file_unmap(&file);
    free(answer);
}

static void keep_first(void *argument, int index UNUSED, const char *function UNUSED, const char *line)
{
    char **first = argument;
    if (line && !*first)
        *first = duplicate_text(line);
}

char *source_line_find(const char *program, uint64_t offset)
{
    char *line = NULL;
    source_lines_find(program, &offset, 1, keep_first, &line);
    return line;
}
