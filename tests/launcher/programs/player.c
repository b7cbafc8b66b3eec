/* player STEP...: every rank takes these steps in order, so that a script can act between them.
 *   say WORD              prints the word
 *   await FILE            waits outside MPI until the file exists
 *   exchange COUNT BYTES  starts COUNT messages to every other rank at once, and checks those that arrive
 *   ring                  passes a number to the next rank
 *   copy COUNT            prints so many lines of its input, or as many as are left
 *   share WIDTH           so many ranks in a row make a shared window, and keep it
 *   abort CODE            calls MPI_Abort
 *   hoard MIB             fills so much memory, and keeps it
 *   hang                  waits for a message that nobody sends
 *   windows COUNT         reads the next rank's number from each of so many shared windows
 *   publish NAME          rank 0 publishes a port, and writes it to the private file NAME
 *   lookup NAME           prints the port */
#include "require.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int size;

static unsigned char byte_of(int sender, int receiver, size_t offset)
{
    return (unsigned char)(sender * 31 + receiver * 7 + offset % 251);
}

static void exchange(int count, int bytes)
{
    size_t share = (size_t)count * bytes;
    unsigned char *sent = malloc(share * size), *received = calloc(share, size);
    MPI_Request *requests = malloc(sizeof(MPI_Request) * 2 * count * size);
    require(sent && received && requests, "out of memory");
    for (size_t i = 0; i < share * size; i++)
        sent[i] = byte_of(rank, (int)(i / share), i % share);
    int started = 0;
    for (int i = 0; i < count * size; i++) {
        size_t offset = (size_t)i * bytes;
        MPI_Isend(sent + offset, bytes, MPI_BYTE, i / count, 0, MPI_COMM_WORLD, &requests[started++]);
        MPI_Irecv(received + offset, bytes, MPI_BYTE, i / count, 0, MPI_COMM_WORLD, &requests[started++]);
    }
    MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
    for (size_t i = 0; i < share * size; i++)
        require(received[i] == byte_of((int)(i / share), rank, i % share), "a message is wrong");
    free(sent);
    free(received);
    free(requests);
}

static void ring(void)
{
    int previous = (rank + size - 1) % size, number = rank;
    MPI_Sendrecv_replace(&number, 1, MPI_INT, (rank + 1) % size, 1, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(number == previous, "the ring gave a wrong number");
}

static void share_window(void)
{
    int *own, *next, unit;
    MPI_Win window;
    MPI_Win_allocate_shared(sizeof *own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &window);
    *own = rank;
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, (rank + 1) % size, &(MPI_Aint){0}, &unit, &next);
    require(*next == (rank + 1) % size, "a window holds a wrong number");
    MPI_Win_free(&window);
}

static void keep_window(int width)
{
    MPI_Comm group;
    MPI_Win window;
    MPI_Comm_split(MPI_COMM_WORLD, rank / width, 0, &group);
    MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, group, &(char *){NULL}, &window);
}

static void copy_lines(long count)
{
    for (char line[256]; count-- > 0 && fgets(line, sizeof line, stdin);)
        fputs(line, stdout);
}

static void publish(const char *name)
{
    char port[MPI_MAX_PORT_NAME];
    if (rank != 0)
        return;
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(name, MPI_INFO_NULL, port);
    umask(077);
    FILE *file = fopen(name, "w");
    require(file && fprintf(file, "%s\n", port) > 0 && fclose(file) == 0, "cannot write the port");
}

/* Returns the next step. */
static char **take_step(char **step)
{
    if (strcmp(*step, "ring") == 0) {
        ring();
        return step + 1;
    }
    if (strcmp(*step, "hang") == 0)
        MPI_Probe(MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(step[1] != NULL, "a step lacks its argument");
    if (strcmp(*step, "windows") == 0) {
        for (long left = strtol(step[1], NULL, 10); left > 0; left--)
            share_window();
        return step + 2;
    }
    int number = (int)strtol(step[1], NULL, 10);
    if (strcmp(*step, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, number);
    if (strcmp(*step, "hoard") == 0) {
        static char *volatile hoard;
        require((hoard = malloc((size_t)number << 20)) != NULL, "there is no memory to hoard");
        memset(hoard, 1, (size_t)number << 20);
        return step + 2;
    }
    if (strcmp(*step, "share") == 0) {
        keep_window(number);
        return step + 2;
    }
    if (strcmp(*step, "copy") == 0) {
        copy_lines(number);
        return step + 2;
    }
    if (strcmp(*step, "publish") == 0) {
        publish(step[1]);
        return step + 2;
    }
    if (strcmp(*step, "lookup") == 0) {
        char port[MPI_MAX_PORT_NAME];
        MPI_Lookup_name(step[1], MPI_INFO_NULL, port);
        puts(port);
        return step + 2;
    }
    if (strcmp(*step, "say") == 0) {
        puts(step[1]);
        fflush(stdout);
        return step + 2;
    }
    if (strcmp(*step, "await") == 0) {
        while (access(step[1], F_OK) != 0)
            usleep(5000);
        return step + 2;
    }
    require(strcmp(*step, "exchange") == 0 && step[2], "a step is unknown");
    exchange((int)strtol(step[1], NULL, 10), (int)strtol(step[2], NULL, 10));
    return step + 3;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (char **step = argv + 1; *step;)
        step = take_step(step);
    return MPI_Finalize();
}
