/* MPI_Wtime and MPI_Wtick. */
#pragma once

/* Agrees on the clock's origin with the other ranks of this host. */
void wtime_start(void);

double wtime_now(void);
double wtime_tick(void);
