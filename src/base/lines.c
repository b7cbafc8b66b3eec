/* The lines of a file that a user has written, whichever editor saved it. */
#include "base/lines.h"

#include "base/memory.h"
#include "base/reason.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static char *load(const char *path, char **text)
{
    FILE *file = fopen(path, "re");
    size_t length = 0;
    for (size_t room = 0; length == room && length <= LINES_BYTES_MAX;) {
        room = 2 * room + BUFSIZ;
        *text = reallocate(*text, room, 1);
        length += file ? fread(*text + length, 1, room - length, file) : 0;
    }
    int error = !file || ferror(file) ? errno : 0;
    if (file)
        (void)fclose(file);
    if (error)
        return format_text("cannot read %s: %s", path, reason_of(error));
    if (length > LINES_BYTES_MAX)
        return format_text("%s is larger than the limit of %d MiB", path, LINES_BYTES_MAX >> 20);
    if (memchr(*text, 0, length))
        return format_text("%s is not plain text; if it is UTF-16, save it as UTF-8", path);
    (*text)[length] = '\0';
    return NULL;
}

static char *cut_line(char **rest)
{
    char *line = *rest + text_mark_length(*rest); /* on any line, since files get joined with cat */
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return line;
}

/* The final backslash, or NULL. One in a comment does not count, or it would hide the next line. */
static char *find_continuation(char *line)
{
    char *mark = strrchr(line, '\\');
    if (!mark || mark[1 + strspn(mark + 1, " \t")])
        return NULL;
    for (const char *at = line, *closing; at < mark; at++)
        if (strchr("\"'", *at) && (closing = strchr(at + 1, *at)))
            at = closing;
        else if ((at == line || strchr(" \t", at[-1])) && (*at == '#' || text_after(at, "// ")))
            return NULL;
    return mark;
}

/* Joins continued lines in place, and counts them. A comment between them, such as an option that has been taken out,
 * does not end them. */
static char *join_lines(char **rest, int *count)
{
    char *line = cut_line(rest), *mark = find_continuation(line);
    for (++*count; mark; ++*count) {
        char *more = cut_line(rest);
        if (more[strspn(more, " \t")] == '#')
            continue;
        *mark = ' ';
        mark = find_continuation(memmove(mark + 1, more, strlen(more) + 1));
    }
    return line;
}

char *lines_read(const char *path, char *(*take)(char *line, void *context), void *context)
{
    char *text = NULL;
    char *problem = load(path, &text), *rest = text;
    for (int count = 0; !problem && *rest;) {
        int number = count + 1;
        char *wrong = take(join_lines(&rest, &count), context);
        if (wrong)
            problem = format_text("%s, line %d: %s", path, number, wrong);
        free(wrong);
    }
    free(text);
    return problem;
}

char *lines_value(char *text)
{
    text = text_trim(text);
    char *closing = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (!closing || closing[1])
        return text;
    *closing = '\0';
    return text + 1;
}

char *lines_split_pair(char *line, char **key, char **value)
{
    for (char *sign = line; (sign = strchr(sign, '#')); sign++)
        if (sign == line || strchr(" \t", sign[-1])) { /* a path may have the sign within it */
            *sign = '\0';
            break;
        }
    *value = text_trim(line);
    *key = **value ? text_trim(strsep(value, "=")) : NULL;
    if (!*value)
        return format_text("\"%.80s\" is not KEY=VALUE", *key);
    *value = lines_value(*value);
    return NULL;
}

char *lines_next_word(char **rest, const char *separators)
{
    char *word = *rest + strspn(*rest, separators), *end = word + strcspn(word, separators);
    *rest = end + (*end != '\0');
    *end = '\0';
    return *word ? word : NULL;
}

bool lines_split(char *line, struct words *words)
{
    char quote = 0;
    while (*(line += strspn(line, " \t")) && *line != '#') {
        char *end = line;
        words_add(words, end);
        for (; *line && (quote || !strchr(" \t", *line)); line++)
            if (*line == '\\' && quote != '\'' && line[1] && strchr(quote ? "\"" : "\"' ", line[1]))
                *end++ = *++line;
            else if (quote ? *line == quote : *line == '"' || *line == '\'')
                quote = (char)(quote ? 0 : *line);
            else
                *end++ = *line;
        line += *line != '\0';
        *end = '\0';
    }
    return !quote;
}
