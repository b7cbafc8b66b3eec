/* What MPI tells a program that asks which memory it may pass. */
#pragma once

#include "base/compiler.h"

/* Whether the CUDA driver is loaded, or lies where the loader would find it. This loads nothing, and needs no lock. */
#ifdef WITHOUT_GPUS
#define gpu_supports_cuda() false
#else
bool gpu_supports_cuda(void);
#endif
