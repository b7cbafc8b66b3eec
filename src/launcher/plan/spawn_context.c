/* Encodes the spawn context at one job's root, and applies it at the root of a job that this one has spawned. */
#include "launcher/plan/spawn_context.h"

#include "base/process.h"
#include "base/settings.h"
#include "job/job.h"
#include "launcher/plan/mca_compatibility.h"

static void pass_host(struct serial *serial, struct host *host)
{
    int *numbers[] = {&host->port, &host->slots, &host->max_slots, &host->used};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pass_int(serial, numbers[i], 0, INT_MAX / 2);
    pass_text(serial, (const char **)&host->name);
    pass_optional_text(serial, (const char **)&host->user);
    pass_flag(serial, &host->counted);
    pass_flag(serial, &host->excluded);
}

void pass_hosts(struct serial *serial, void *object)
{
    struct hosts *hosts = object;
    char own_name[sizeof job.host];
    process_host_name(own_name);
    int count = hosts->count;
    pass_int(serial, &count, 0, INT_MAX);
    for (int i = 0; i < count && !serial->has_failed; i++) {
        struct host host = serial->is_reading ? (struct host){0} : *hosts->items[i];
        if (host.here && name_is_loopback(host.name))
            host.name = own_name;
        pass_host(serial, &host);
        int known = hosts->count;
        struct host *kept = serial->is_reading ? hosts_intern(hosts, &host) : NULL;
        if (kept && hosts->count == known) /* only this host knows that two names are its own */
            kept->used = (int)min64(kept->used + host.used, RANKS_MAX);
    }
}

void pass_spawn_context(struct serial *serial, void *object)
{
    struct spawn_context *context = object;
    struct policy *policy = &context->policy;
    pass_text(serial, &context->remote_command);
    pass_optional_text(serial, &context->prefix);
    pass_int(serial, &context->all_here, 0, INT_MAX);
    pass_hosts(serial, &context->hosts);
    pass_flag(serial, &policy->is_inherited);
    if (!policy->is_inherited)
        return;
    pass_binding(serial, &policy->binding);
    pass_int(serial, &policy->mapping.per_host, 0, RANKS_MAX);
    pass_int(serial, &policy->mapping.numbering, 0, NUMBER_IN_TURNS);
    pass_int(serial, &policy->mapping.span_level, 0, LEVEL_COUNT - 1);
    pass_flag(serial, &policy->mapping.by_host);
    pass_flag(serial, &policy->mapping.within_slots);
}

struct blob spawn_context_encode(const struct options *options, const struct policy *policy, const struct hosts *hosts)
{
    return serialize(pass_spawn_context, &(struct spawn_context){settings.remote_command, options->prefix,
                                                                 options->all_here, *policy, *hosts});
}

bool spawn_context_apply(struct blob encoded, struct options *options)
{
    struct spawn_context context = {.policy = options->policy};
    bool is_whole = deserialize(pass_spawn_context, &context, encoded.bytes, encoded.length);
    if (*context.remote_command)
        mca_set("remote_command", context.remote_command);
    options->prefix = context.prefix && *context.prefix ? context.prefix : NULL;
    options->all_here = context.all_here;
    options->policy = policy_end_program(&context.policy);
    options->parents_hosts = context.hosts;
    return is_whole;
}
