/* Texts in JSON. */
#pragma once

#include <stdio.h>

/* Writes a quoted string, which is also safe within HTML's script element. A control character, or a byte that is not
 * part of valid UTF-8, reads as \xNN. */
void json_put_text(FILE *file, const char *text);
