/* Stands for this folder in the minimal build, where all memory is host memory. So there is never a place to give. */
#include "gpu/gpu.h"

#include "abi/abi.h"

#include <string.h>

void gpu_look(void)
{
}

int gpu_locate(const void *address UNUSED, struct gpu_place **place)
{
    *place = NULL;
    return MPI_SUCCESS;
}

uintptr_t gpu_allocation_end(const void *address UNUSED)
{
    return 0;
}

int gpu_start_rows(struct gpu_batch *batch UNUSED, struct gpu_span to UNUSED, struct gpu_span from UNUSED,
                   int64_t width UNUSED, int64_t rows UNUSED)
{
    return MPI_ERR_INTERN;
}

int gpu_test(struct gpu_batch *batch UNUSED, bool *finished)
{
    *finished = true;
    return MPI_SUCCESS;
}

int gpu_wait(struct gpu_batch *batch UNUSED)
{
    return MPI_SUCCESS;
}

int gpu_copy(struct gpu_place *to_place UNUSED, void *to, struct gpu_place *from_place UNUSED, const void *from,
             int64_t bytes)
{
    if (bytes > 0)
        memcpy(to, from, (size_t)bytes);
    return MPI_SUCCESS;
}

bool gpu_is_copying(void)
{
    return false;
}

void *gpu_take_piece(struct gpu_place *place UNUSED)
{
    return NULL;
}

void gpu_return_piece(void *piece UNUSED)
{
}

bool gpu_export(struct gpu_place *place UNUSED, const void *address UNUSED, int64_t bytes UNUSED,
                struct gpu_ticket *ticket UNUSED)
{
    return false;
}

void *gpu_import(struct gpu_place *place UNUSED, const struct gpu_ticket *ticket UNUSED)
{
    return NULL;
}

void gpu_release(const void *imported UNUSED)
{
}

bool gpu_close_idle(void)
{
    return false;
}

bool gpu_has_driver(void)
{
    return false;
}

void gpu_stop(void)
{
}
