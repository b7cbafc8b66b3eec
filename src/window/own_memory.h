/* Reading this process's memory at addresses that may not be mapped. */
#pragma once

#include "base/compiler.h"

/* Packs the bytes of a piece's runs. False with errno set, to EFAULT if some cannot be read. */
bool own_memory_read(char *packed, const char *list, uint32_t run_count);
