/* copied [open]: for guest/yama.sh. Rank 1 says whether the kernel has copied a message to it while its sender was
 * outside MPI. Rank 0 then adds its pid to the file `pids`, and stays while the file `hold` exists. With `open`, the
 * program first lets any process trace it. */
#include "../../mpi/payload.h"

#include <sys/prctl.h>

enum { BYTES = 1 << 20 };

static void receive(void)
{
    int index, count;
    unsigned long long bytes;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle meter;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    MPI_T_pvar_get_index("kernel_copy_bytes", MPI_T_PVAR_CLASS_AGGREGATE, &index);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &meter, &count);
    MPI_T_pvar_start(session, meter);

    struct payload payload = payload_plain(BYTES);
    MPI_Recv(payload.data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    payload_consume(payload, 0, BYTES);
    MPI_T_pvar_read(session, meter, &bytes);
    puts(bytes ? "kernel copy" : "no kernel copy");
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    fclose(fopen("received", "w"));
}

static void send(void)
{
    MPI_Request request;
    struct payload payload = payload_message(0, BYTES);
    MPI_Isend(payload.data, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    while (unlink("received") != 0)
        sleep_microseconds(10000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    payload_consume(payload, 0, BYTES);

    FILE *pids = fopen("pids", "a");
    fprintf(pids, "%d\n", getpid());
    fclose(pids);
    while (access("hold", F_OK) == 0)
        sleep_microseconds(10000);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "open") == 0)
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    test_start();
    if (world_rank == 0)
        send();
    else if (world_rank == 1)
        receive();
    return test_finish();
}
