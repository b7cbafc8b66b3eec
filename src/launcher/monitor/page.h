/* mpiexec --report=FILE: the profile as one web page. */
#pragma once

#include "launcher/wire/launch.h"

/* Before the job starts. Dies if the file cannot be written. */
void page_open(const char *path, int size);

/* After it has ended; `ending` says why it has failed, or is null. Returns false, having said why, if
 * writing fails. */
bool page_write(const struct launch *launch, const char *ending);
