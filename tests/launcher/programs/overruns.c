/* Buffers and windows that reach beyond their memory, and twins that just fit, for tests/launcher/bounds.sh. Each
 * argument names one. The messages are short, so no byte is harmed. */
#include <mpi.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, no_sanitize_address))
#define RECEIVE(buffer, count, type) \
    MPI_Sendrecv(&one, 1, MPI_INT, 0, 0, buffer, count, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE)

enum { INTS = 100 };

static int one = 1, elsewhere;

static void mapping(void)
{
    int page = getpagesize(), ints = page / (int)sizeof(int);
    int *memory = mmap(NULL, 2 * (size_t)page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    RECEIVE(memory, 2 * ints, MPI_INT);
    munmap(memory + ints, (size_t)page);
    RECEIVE(memory + 1, ints - 1, MPI_INT);
    RECEIVE(memory + 1, ints, MPI_INT); /* @mapping */
}

static void block(void)
{
    int *memory;
    MPI_Win win;
    MPI_Alloc_mem(sizeof(int[INTS][INTS]), MPI_INFO_NULL, &memory);
    RECEIVE(memory + 1, INTS * INTS - 1, MPI_INT);
    RECEIVE(memory + 1, INTS * INTS, MPI_INT); /* @block */
    MPI_Free_mem(memory);
    MPI_Alloc_mem(400, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, 400, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_free(&win);
    MPI_Win_create(memory, 401, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win); /* @window */
    MPI_Win_free(&win);
    MPI_Free_mem(memory);
}

static FRAME void inner_frame(int *outer)
{
    int inner[INTS], lengths[] = {1, 1, 1};
    MPI_Aint places[] = {(MPI_Aint)inner, (MPI_Aint)outer, (MPI_Aint)&elsewhere};
    MPI_Datatype scattered;
    MPI_Type_create_hindexed(3, lengths, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    RECEIVE(MPI_BOTTOM, 1, scattered);
    MPI_Type_free(&scattered);
    RECEIVE(outer, 4 * INTS, MPI_INT);
    RECEIVE(inner, INTS, MPI_INT);
    RECEIVE(inner, 4 * INTS, MPI_INT); /* @frame */
}

static FRAME void frame(void)
{
    int outer[4 * INTS];
    inner_frame(outer);
}

static FRAME void expose(MPI_Win *win)
{
    int local[INTS] = {0};
    MPI_Win_create(local, sizeof local, 1, MPI_INFO_NULL, MPI_COMM_SELF, win);
    MPI_Win_fence(0, *win);
}

static FRAME void returned(void)
{
    MPI_Win win;
    expose(&win);
    MPI_Win_free(&win); /* @returned */
}

static void noprecede(void)
{
    MPI_Win win;
    MPI_Win_create(&elsewhere, sizeof elsewhere, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win); /* @noprecede */
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        {"mapping", mapping}, {"block", block}, {"frame", frame}, {"returned", returned}, {"noprecede", noprecede}};
    MPI_Init(NULL, NULL);
    for (int i = 1; i < argc; i++)
        for (size_t way = 0; way < sizeof ways / sizeof *ways; way++)
            if (strcmp(ways[way].name, argv[i]) == 0)
                ways[way].run();
    MPI_Finalize();
    return 0;
}
