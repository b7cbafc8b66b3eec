/* Encodes the spawn context at one job's root, and applies it at the root of a job that this one has spawned. */
#include "launcher/plan/spawn_context.h"

#include "base/memory.h"
#include "base/process.h"
#include "base/settings.h"
#include "job/job.h"
#include "launcher/plan/mca_compatibility.h"

#include <limits.h>

struct spawn_context {
    const char *remote_command, *prefix;
    int all_here, host_count;
    struct host *hosts;
};

static void pass_host(struct serial *serial, void *object)
{
    struct host *host = object;
    int *numbers[] = {&host->port, &host->slots, &host->max_slots, &host->used};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pass_int(serial, numbers[i], INT_MIN, INT_MAX);
    pass_text(serial, (const char **)&host->name);
    pass_optional_text(serial, (const char **)&host->user);
    pass_flag(serial, &host->counted);
}

static void pass_context(struct serial *serial, void *object)
{
    struct spawn_context *context = object;
    pass_text(serial, &context->remote_command);
    pass_optional_text(serial, &context->prefix);
    pass_int(serial, &context->all_here, 0, INT_MAX);
    context->hosts = pass_array(serial, context->hosts, &context->host_count, 0, sizeof *context->hosts, pass_host);
}

struct blob spawn_context_encode(const struct options *options, const struct hosts *hosts)
{
    char own_name[sizeof job.host];
    process_host_name(own_name);
    struct spawn_context context = {settings.remote_command, options->prefix, options->all_here, hosts->count,
                                    allocate((size_t)hosts->count, sizeof *context.hosts)};
    for (int i = 0; i < hosts->count; i++) {
        context.hosts[i] = *hosts->items[i];
        if (name_is_loopback(context.hosts[i].name))
            context.hosts[i].name = own_name;
    }
    struct blob encoded = serialize(pass_context, &context);
    free(context.hosts);
    return encoded;
}

bool spawn_context_apply(struct blob encoded, struct options *options)
{
    struct spawn_context context = {0};
    bool is_whole = deserialize(pass_context, &context, encoded.bytes, encoded.length);
    if (*context.remote_command)
        mca_set("remote_command", context.remote_command);
    options->prefix = context.prefix && *context.prefix ? context.prefix : NULL;
    options->all_here = context.all_here;
    for (int i = 0; is_whole && i < context.host_count; i++)
        hosts_intern(&options->parents_hosts, &context.hosts[i])->used = context.hosts[i].used;
    free(context.hosts);
    return is_whole;
}
