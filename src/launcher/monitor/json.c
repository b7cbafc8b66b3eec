/* Texts in JSON. */
#include "launcher/monitor/json.h"

#include <string.h>

int utf8_length(const unsigned char *text)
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

void json_put_text(FILE *file, const char *text)
{
    (void)fputc('"', file);
    while (*text) {
        const unsigned char *bytes = (const unsigned char *)text;
        int length = utf8_length(bytes);
        if (*bytes < ' ' || *bytes == 0x7f || (length == 2 && *bytes == 0xc2 && bytes[1] < 0xa0))
            length = 0;
        if (!length)
            (void)fprintf(file, "\\\\x%02x", (unsigned char)*text);
        else if (strchr("\"\\<>&", *text))
            (void)fprintf(file, "\\u%04x", (unsigned char)*text);
        else
            (void)fwrite(text, 1, (size_t)length, file);
        text += length ? length : 1;
    }
    (void)fputc('"', file);
}
