/* Which GPU each of a host's ranks gets under --gpu-bind. It reads the kernel's files, and never starts CUDA. */
#pragma once

#include "base/cpus.h"

struct gpu_assignment {
    /* Given: */
    const char *visible, *order; /* CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, as the rank would have them; or NULL */
    struct cpu_mask cpus;
    /* Found: */
    char name[96];     /* for CUDA_VISIBLE_DEVICES */
    char address[32];  /* on the PCI bus; empty if it is not known */
    bool by_pci_order; /* `name` is a number that holds only under CUDA_DEVICE_ORDER=PCI_BUS_ID */
};

/* Returns NULL, or a message that the caller frees. `root` goes in front of /dev, /proc and /sys. */
char *nearest_gpu_assign(const char *root, struct gpu_assignment *ranks, int count);
