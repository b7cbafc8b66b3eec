/* Texts in JSON. */
#include "launcher/monitor/json.h"

#include <string.h>

/* The length of the character at `text`, or 0 if it is a control character or not valid by RFC 3629. */
static int printable_length(const unsigned char *text)
{
    if (*text < 0x80)
        return *text >= ' ' && *text != 0x7f;
    int length = *text < 0xc2 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : *text < 0xf5 ? 4 : 0;
    int least = *text == 0xc2 || *text == 0xe0 ? 0xa0 : *text == 0xf0 ? 0x90 : 0x80;
    int most = *text == 0xed ? 0x9f : *text == 0xf4 ? 0x8f : 0xbf;
    for (int i = 1; i < length; i++, least = 0x80, most = 0xbf)
        if (text[i] < least || text[i] > most)
            return 0;
    return length;
}

void json_put_text(FILE *file, const char *text)
{
    (void)fputc('"', file);
    while (*text) {
        int length = printable_length((const unsigned char *)text);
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
