/* The lines of a file that a user has written, whichever editor saved it. */
#pragma once

#include "base/words.h"

/* Room for a quarter of a million hosts with long names. */
enum { LINES_BYTES_MAX = 16 << 20 };

/* `take` gets each line without its end, may change it, and returns NULL or what is wrong with it. A final backslash
 * joins the next line, with a blank between. The result is NULL, or a message to free with the path and line number. */
char *lines_read(const char *path, char *(*take)(char *line, void *context), void *context);

/* The value of "name = value", trimmed and without the quotes of a shell or an INI file. Works in place. */
char *lines_value(char *text);

/* A line of KEY=VALUE, in place. `*key` is NULL if it is blank or a comment. Returns NULL, or a message to free. */
char *lines_split_pair(char *line, char **key, char **value);

/* Cuts the next word off `*rest`, or returns NULL at the end. */
char *lines_next_word(char **rest, const char *separators);

/* Adds the words of `line`, in place, up to one that starts with #. Quotes group words as in a shell, a backslash keeps
 * a quote or a blank, and nothing is expanded. False if a quote is left open. */
bool lines_split(char *line, struct words *words);
