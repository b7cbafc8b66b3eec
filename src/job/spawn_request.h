/* What a spawning process asks of the `mpiexec --spawn` that it starts: a CONTROL_SPAWNED on a stream socket, the
 * latter's standard input. If the children's job fails, mpiexec sends the cause as plain text. The parent answers with
 * a byte if it takes that for its error, or hangs up.
 *
 * A parent without an mpiexec of its own is first told which slots the children take: a tab, a list as for -host, and a
 * newline. It answers with a byte, and repeats the list in its later requests. */
#pragma once

#define SPAWN_OPTION "--spawn"

struct child_program {
    int ranks; /* may be 0 */
    char **command, **assignments;
    const char *directory, *host_list, *host_file; /* each may be null */
    char **placement;                              /* the further keys that mpiexec takes, each followed by its value */
};

struct spawn_request {
    const char *port;
    int universe_size, program_count;
    struct child_program *programs;
    const char *taken_slots; /* by earlier children; may be null */
};
