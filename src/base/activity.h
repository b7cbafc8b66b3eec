/* Counters and events of the lower layers, for MPI_T and deadlock detection. The library's lock guards them. */
#pragma once

#include "base/compiler.h"

enum happening { CONNECTION_MADE, PEER_LOST, SENDER_PAUSED, SENDER_RESUMED, HAPPENINGS };

struct activity {
    uint64_t shm_bytes_sent, tcp_bytes_sent, kernel_copy_bytes, shared_heap_bytes, nanoseconds_asleep;
    uint64_t signals_sent, socket_bytes_read; /* within the job; a signal is a doorbell ring or a socket byte */
    uint64_t fabric_bytes_sent, fabric_bytes_read;
    uint64_t gpu_bytes_staged, gpu_bytes_direct;     /* added to atomically, since copies need no lock */
    uint64_t fabric_frames_read;                     /* each frame counts as one signal */
    void (*listener)(enum happening what, int peer); /* it must not drop the lock or send */
};

extern HIDDEN struct activity activity;

/* For slow paths only. */
void activity_announce(enum happening what, int peer);
