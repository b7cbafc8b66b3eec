/* An MPI program with more static TLS than a usual stack holds. Each of the library's threads gets a copy. */
#include "../../mpi/check.h"

static _Thread_local volatile char storage[20 << 20];

int main(void)
{
    char port[MPI_MAX_PORT_NAME];
    int sum = 0;
    test_start();
    MPI_Open_port(MPI_INFO_NULL, port);
    storage[sizeof storage - 1] = 1;
    MPI_Allreduce(&(int){storage[sizeof storage - 1]}, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, world_size);
    MPI_Close_port(port);
    return test_finish();
}
