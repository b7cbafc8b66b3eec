/* Texts in JSON. */
#pragma once

#include <stdio.h>

/* The bytes of the character at `text`, or 0 if it is malformed by RFC 3629. */
int utf8_length(const unsigned char *text);

/* Writes a quoted string, which is also safe within HTML's script element. A control character, or a byte that is not
 * part of valid UTF-8, reads as \xNN. */
void json_put_text(FILE *file, const char *text);
