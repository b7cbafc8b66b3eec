/* The heritage is a row of fields, each ending in a newline; an empty one stands for none. */
#include "launcher/plan/spawn_context.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/shared_file.h"
#include "job/job.h"
#include "launcher/plan/mca_compatibility.h"
#include "launcher/wire/loop.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *spawn_context_describe(const struct options *options, const struct hosts *hosts)
{
    char *text, own_name[sizeof job.host];
    size_t length;
    process_host_name(own_name);
    FILE *stream = open_memstream(&text, &length);
    checked(stream ? 0 : -1, "list the job's hosts");
    (void)fprintf(stream, "%s\n%s\n%d\n", settings.remote_command, options->prefix ? options->prefix : "",
                  options->all_here);
    for (int i = 0; i < hosts->count; i++) {
        const struct host *host = hosts->items[i];
        (void)fprintf(stream, "%s\n%s\n%d\n%d\n%d\n%d\n%d\n", hosts_is_loopback(host->name) ? own_name : host->name,
                      host->user ? host->user : "", host->port, host->slots, host->max_slots, host->counted,
                      host->used);
    }
    checked(fclose(stream), "list the job's hosts");
    return text;
}

int spawn_context_file(const char *text, const char *own_host)
{
    int file = checked(shared_file_create("tutti-heritage"), "make shared memory");
    checked(dprintf(file, "%s\n%s", own_host, text), "share the list of hosts");
    return file;
}

static char *next_text(char **rest)
{
    char *field = strsep(rest, "\n");
    return field && *field ? field : NULL;
}

static int next_number(char **rest)
{
    const char *field = next_text(rest);
    return field ? (int)strtol(field, NULL, 10) : 0;
}

void spawn_context_take(int file, struct options *options)
{
    size_t length = (size_t)checked((int)lseek(file, 0, SEEK_END), "read the list of hosts");
    char *rest = allocate_zeroed(length + 1, 1);
    words_add(&options->owned, rest);
    checked((int)pread(file, rest, length, 0), "read the list of hosts");
    close(file);

    hosts_add_own_name(next_text(&rest));
    const char *remote_command = next_text(&rest);
    if (remote_command)
        mca_set("remote_command", remote_command);
    options->prefix = next_text(&rest);
    options->all_here = next_number(&rest);
    for (struct host host = {0}; (host.name = next_text(&rest));) {
        host.user = next_text(&rest);
        host.port = next_number(&rest);
        host.slots = next_number(&rest);
        host.max_slots = next_number(&rest);
        host.counted = next_number(&rest);
        int used = next_number(&rest);
        hosts_intern(&options->parents_hosts, &host)->used = used;
    }
}
