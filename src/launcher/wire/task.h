/* Slow work that the event loop must not wait for, such as checksums and fsync. */
#pragma once

/* Runs `work` in a thread, where it must leave the loop alone. `done` then gets its result, from the loop. */
void task_run(char *(*work)(void *argument), void (*done)(void *argument, char *result), void *argument);
