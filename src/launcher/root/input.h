/* Standard input goes to the hosts that read it one piece at a time, and the next is read once all have taken it. */
#pragma once

#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

void input_start(const struct launch *launch);

/* Takes a CONTROL_INPUT_TAKEN or _LOST, and ignores other kinds. */
void input_on_message(const struct control_message *message);

/* What a checkpoint keeps of the input that no host has been sent. */
struct saved_input {
    struct blob ahead;          /* comes first */
    int64_t position;           /* the bytes up to the end of that */
    bool has_ended;             /* nothing follows it */
    const char *path;           /* of a file whose rest is too long to keep; or NULL */
    int64_t offset, size, time; /* in that file; its size and the time of its last change */
    uint64_t fingerprint;       /* of the job's first input, if that was a file with something in it; otherwise 0 */
};

pass_function pass_saved_input;

/* Sends no more until input_resume. The result is valid until then. */
struct saved_input input_hold(void);
void input_resume(void);

/* How many bytes have been read, through all restarts. */
int64_t input_position(void);

/* Whether both this process and the saved job were given a file, and those differ. */
bool input_is_another_file(const struct saved_input *saved);

/* Before the start. If the input was a pipe that had not ended, this process's own follows, and is taken to begin at
 * the position `start`. Dies if some of the input is out of reach. */
void input_restore(const struct saved_input *saved, int64_t start);
