/* Inside a user namespace, CRIU cannot open a mapped file that has been replaced on disk, as by an upgrade. So there a
 * rank turns such mappings into memory of its own, while the agent has its other threads stopped
 * (job/shared_mappings.h). Elsewhere the checkpoint keeps the file. */
#pragma once

#include <stdbool.h>

/* As checkpoint_park. */
bool replaced_files_park(void (*obey)(const char *order));
