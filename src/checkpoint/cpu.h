/* What a saved process has come to rely on in its processor. The C library and others choose their code only once. */
#pragma once

/* The architecture of this build. */
#if defined(__x86_64__)
#define CPU_MACHINE "x86_64"
#elif defined(__aarch64__)
#define CPU_MACHINE "aarch64"
#elif defined(__arm__)
#define CPU_MACHINE "arm"
#else
#define CPU_MACHINE "other"
#endif

/* The page size and the extensions of the instruction set, with a blank after each. The caller frees them. */
char *cpu_features(void);

/* Those of `needed` that this host lacks, to be freed; or NULL. */
char *cpu_lacks(const char *needed);
