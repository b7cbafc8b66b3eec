/* Starting a detached process: the program gets no child, no zombie and no SIGCHLD from it. */
#pragma once

/* Runs `command`, whose first word is a path, with `input` as its standard input. Returns an errno, or 0. */
int orphan_start(char *const command[], int input);
