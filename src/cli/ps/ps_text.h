/* Printing text that may hold any bytes. */
#pragma once

/* In quotes, or `null`. Bytes that are not UTF-8 become U+FFFD. */
void ps_print_json_text(const char *text);

/* Control characters, and bytes that are not UTF-8, become question marks. */
void ps_print_plain_text(const char *text);
