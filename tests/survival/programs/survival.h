/* What the programs that lose ranks share. */
#pragma once

#include "mpi/check.h"

#include <signal.h>

static inline _Noreturn void die_now(void)
{
    for (;;)
        kill(getpid(), SIGKILL);
}

/* Has the kernel kill this process after that time, at whatever instruction it has reached. */
static inline void die_after(long microseconds)
{
    timer_t timer;
    struct itimerspec time = {.it_value = {microseconds / 1000000, microseconds % 1000000 * 1000 + 1}};
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                       &timer) == 0 &&
              timer_settime(timer, 0, &time, NULL) == 0,
          "no timer");
}

/* At a moment that SEED and the rank choose. It leaves the numbers of random_below as they are. */
static inline void die_within(long microseconds)
{
    uint64_t state = random_state ^ (uint64_t)(world_rank + 1) << 32;
    die_after((long)(random_next(&state) % (uint64_t)microseconds));
}

/* Whether this rank is one of `count` that SEED chooses. All ranks call it. */
static inline int is_victim(int count)
{
    int is_chosen = 0;
    for (int rank = 0; rank < world_size; rank++)
        if (random_below(world_size - rank) < count) {
            count--;
            is_chosen |= rank == world_rank;
        }
    return is_chosen;
}

/* Replaces the communicator by one of its survivors. */
static inline void renew(MPI_Comm *comm, int *rank, int *size)
{
    MPI_Comm old = *comm;
    CHECK_EQUAL(MPIX_Comm_shrink(old, comm), MPI_SUCCESS);
    if (old != MPI_COMM_WORLD)
        MPI_Comm_free(&old);
    MPI_Comm_rank(*comm, rank);
    MPI_Comm_size(*comm, size);
}
