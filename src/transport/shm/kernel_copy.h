/* Reading another member's memory with process_vm_readv, where the kernel allows it. */
#pragma once

#include "transport/shm/shm.h"

/* Writes what readers need into this process's own queue. */
void kernel_copy_allow(struct shm_segment *segment);

size_t kernel_copy_read(struct link *link, void *to, uint64_t address, size_t bytes);
