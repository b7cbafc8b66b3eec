/* Gathers the ranks' findings, and words each distinct one once, with the ranks that have it. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* `print` gets a finding a few seconds after its first rank has sent it. */
void findings_open(const struct launch *launch, void (*print)(const char *text));

/* Takes a CONTROL_FINDING. */
void findings_on_message(const struct control_message *message);

bool findings_exist(void);

/* Prints what is left with `print`, and returns for how many mistakes the job is to fail. A mistake that
 * `*last_word`, the message of the job's end, already gives as an error only adds its calls to that. */
int findings_close(void (*print)(const char *text), char **last_word);
