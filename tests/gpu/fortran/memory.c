/* One mirror, for a Fortran program. */
#include "../mirror.h"

void *open_mirror(void *host, int bytes);
void close_mirror(void);
int fail_a_copy(int skip);

static struct mirror mirror;

void *open_mirror(void *host, int bytes)
{
    mirror = mirror_of(host, (size_t)bytes, ON_DEVICE);
    return mirror.address;
}

void close_mirror(void)
{
    mirror_close(mirror);
}

/* 0 with a real driver. */
int fail_a_copy(int skip)
{
    if (is_standin())
        cuda.standin_fail("cuMemcpy2DAsync_v2", CUDA_ERROR_UNKNOWN, skip, 1);
    return is_standin();
}
