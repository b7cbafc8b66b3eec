/* Merges the ranks' output for one destination, so that an unfinished line is shown and yet lines do not mix. */
#pragma once

#include "launcher/wire/channel.h"

/* `write` takes CONTROL_OUTPUTs. `is_tagged`: a line's tag must hold for all of it, so no two ranks may share one. */
struct merge *merge_open(int ranks, bool is_tagged, void (*write)(const struct control_message *message));

/* Takes a CONTROL_OUTPUT, which either ends a line or has no newline. */
void merge_add(struct merge *merge, const struct control_message *message);

/* Writes all that is held back. */
void merge_flush(struct merge *merge);

/* Adds a newline if the destination is within a line. */
void merge_end_line(struct merge *merge);
