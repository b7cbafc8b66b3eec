/* The shared heap: memory from MPI_Alloc_mem that the other ranks of the host can map, so that a message from or into
 * it takes one copy. Any thread may call these, without the library's lock. */
#pragma once

#include "base/shared_file.h"

/* Null if the block is better off in private memory, or if the heap is full or cannot be made. */
void *shared_heap_allocate(int64_t bytes, int64_t alignment);

/* False if the block is not from the heap. */
bool shared_heap_free(void *block);

/* What other ranks call these bytes, or 0 unless they are all in this process's heap. */
uint64_t shared_heap_key(const void *bytes, size_t length);

/* Where the bytes with that key in a member's heap are in this process, until a checkpoint. Null if the key is 0,
 * the member is -1, or its heap cannot be mapped, as when it is in another container. */
void *shared_heap_reach(int member, uint64_t key, size_t length);

/* For windows, under the lock: the same, but the bytes stay until they are given back. A checkpoint needs the file of
 * each heap that has such loans, and `shared_heaps_visit` lists those. */
void *shared_heap_borrow(int member, uint64_t key, size_t length, bool keeps_file);
void shared_heap_give_back(int member, const void *bytes);
void shared_heaps_visit(void (*visit)(struct shared_mapping mapping));

/* For a checkpoint: unmaps the peers' heaps, and later offers this one in the new segment. Other calls wait between. */
void shared_heap_suspend(void);
void shared_heap_resume(void);

/* Blocks that the program still has stay valid. */
void shared_heap_stop(void);
