/* Describes the root's record in a checkpoint to the serializer. */
#include "launcher/root/saved_job.h"

#include "base/settings.h"
#include "base/text.h"
#include "base/words.h"

#include <unistd.h>

static const struct plan *plan;
static const struct launch *launch;

void saved_job_open(const struct plan *job_plan, const struct launch *job_launch)
{
    plan = job_plan;
    launch = job_launch;
}

static void pass_options(struct serial *serial, struct plan_output *output, struct plan_supervision *supervision)
{
    pass_text(serial, &output->tag);
    pass_text(serial, &output->files[0]);
    pass_text(serial, &output->files[1]);
    pass_flag(serial, &output->also_console);
    const char **texts[] = {&output->shown_ranks,      &supervision->pid_file,  &supervision->process_file,
                            &supervision->checkpoints, &supervision->page_file, &supervision->trace_file};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        pass_optional_text(serial, texts[i]);
    int *numbers[] = {&output->skips_console,
                      &output->is_stamped,
                      &output->is_xml,
                      &supervision->shows_statuses,
                      &supervision->shows_stacks,
                      &supervision->outlasts_failures,
                      &supervision->ignores_spawned,
                      &supervision->drops_user_signals,
                      &supervision->checkpoint_interval,
                      &supervision->restarts};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pass_int(serial, numbers[i], 0, INT_MAX);
    pass_int(serial, &supervision->checkpoint_signal, 0, NSIG - 1);
    pass_bytes(serial, &supervision->more_signals, sizeof supervision->more_signals);
}

static void pass_saved_job(struct serial *serial, void *object)
{
    struct saved_job *saved = object;
    struct blob encoded = serial->is_reading ? (struct blob){0} : launch_encode(&saved->launch, 0, launch->host_count);
    pass_blob(serial, &encoded);
    if (serial->is_reading)
        serial->has_failed |= !launch_decode(encoded.bytes, encoded.length, &saved->launch) ||
                              saved->launch.first_host || saved->launch.end_host != saved->launch.host_count;
    else
        free(encoded.bytes);
    pass_options(serial, &saved->output, &saved->supervision);
    pass_saved_input(serial, &saved->input);
    pass_text(serial, &saved->directory);
    pass_optional_text(serial, &saved->prefix);
    pass_list(serial, &saved->settings, 0);
    pass_list(serial, &saved->given_settings, 0);
    pass_int(serial, &saved->timeout, 0, INT_MAX);
    pass_flag(serial, &saved->is_automatic);
}

static void list_settings(struct words *all, struct words *given)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *value = setting_value_text(setting);
        words_add(all, format_text("%s=%s", setting->name, value));
        if (setting_origin(setting) == FROM_ENVIRONMENT)
            words_add(given, all->items[all->count - 1]);
        free(value);
    }
}

struct blob saved_job_encode(const char *folder)
{
    struct words listed = {0}, given = {0};
    list_settings(&listed, &given);
    char *directory = getcwd(NULL, 0), *real = realpath(folder, NULL);
    char *automatic = launch->checkpoints ? realpath(launch->checkpoints, NULL) : NULL;
    struct saved_job saved = {.launch = *launch,
                              .output = plan->output,
                              .supervision = plan->supervision,
                              .input = input_hold(),
                              .directory = plan->directory ? plan->directory
                                           : directory     ? directory
                                                           : "",
                              .prefix = plan->prefix,
                              .settings = listed.items,
                              .given_settings = given.items,
                              .timeout = plan->timeout,
                              .is_automatic = real && automatic && strcmp(real, automatic) == 0};
    saved.launch.environment = NULL; /* the ranks have their own */
    struct blob bytes = serialize(pass_saved_job, &saved);
    while (listed.count)
        free(listed.items[--listed.count]);
    free(listed.items);
    free(given.items);
    free(directory);
    free(real);
    free(automatic);
    return bytes;
}

bool saved_job_decode(struct blob bytes, struct saved_job *saved)
{
    *saved = (struct saved_job){0};
    return deserialize(pass_saved_job, saved, bytes.bytes, bytes.length);
}
