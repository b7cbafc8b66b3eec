/* Printing text that may hold any bytes. */
#include "cli/ps/ps_text.h"

#include <stdio.h>

/* The bytes of the character at `text`, or 0 if it is malformed by RFC 3629. */
static int character_length(const unsigned char *text)
{
    int first = text[0], length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0x80)
        return 1;
    /* These exclude long forms, surrogates, and what lies past U+10FFFF. */
    int least = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    int most = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    if (first < 0xc2 || first > 0xf4 || text[1] < least || text[1] > most)
        return 0;
    for (int i = 2; i < length; i++)
        if ((text[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

void ps_print_json_text(const char *text)
{
    if (!text) {
        fputs("null", stdout);
        return;
    }
    putchar('"');
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = character_length(next);
        if (!length || *next < ' ')
            printf("\\u%04x", length ? *next : 0xfffdU);
        else
            printf("%s%.*s", *next == '"' || *next == '\\' ? "\\" : "", length, (const char *)next);
        next += length ? length : 1;
    }
    putchar('"');
}

void ps_print_plain_text(const char *text)
{
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = character_length(next);
        if (!length || *next < ' ' || *next == 0x7f || (*next == 0xc2 && next[1] < 0xa0))
            putchar('?');
        else
            printf("%.*s", length, (const char *)next);
        next += length ? length : 1;
    }
}
