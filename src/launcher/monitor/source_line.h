/* The file and line of a place in a program. */
#pragma once

#include "base/compiler.h"

/* "file:line", which the caller frees. Null without addr2line or debug information, or if reading that takes long. */
char *source_line_find(const char *program, uint64_t offset);
