/* Finds one-sided operations that conflict at their target, and mistakes with a window's types and memory. */
#pragma once

void check_windows(void);

/* MPI_Free_mem is no observed call. It must not hold the library's lock. */
void check_freed_memory(const void *memory);
