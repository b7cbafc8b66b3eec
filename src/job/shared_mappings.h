/* How a rank hands the shared memory of its windows to its agent for a checkpoint, and gets it back.
 *
 * CRIU would save such memory with each process, at different moments, and restore copies. So the agent stops the
 * parked process with SIGSTOP, and lets only the thread named PARKED_THREAD run, by ptrace. It writes an order to the
 * rank's pipe: '!', a letter, and the name of a socket. The thread calls that, awaits a byte of welcome, and for each
 * mapping
 *
 *   ORDER_DROP:   sends the file, gets its number, and leaves only the addresses reserved;
 *   ORDER_REGAIN: sends the number, gets the file, and maps it there again.
 *
 * Its last packet has no file and the number 0. The program's threads see the gap only if someone else
 * continues them, and then wait in a handler of SIGSEGV. */
#pragma once

#include <stdint.h>

#define PARKED_THREAD "tutti-parked"

enum { ORDER_DROP = 'd', ORDER_REGAIN = 'r' };

struct mapping_packet {
    int32_t number; /* from 1, among the files of a host */
    int32_t host;   /* the one that has saved the file */
    int32_t error;  /* an errno, in the last packet */
};
