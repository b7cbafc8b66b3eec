/* files VICTIMS [ACCESS]: ranks die at seeded moments while all open, write, read and close files. What a call has
 * written with success is in the file, independent access goes on, and closing leaves nothing open. */
#include "survival.h"

#include <fcntl.h>
#include <string.h>

enum access { COLLECTIVE, NONBLOCKING, SPLIT, ORDERED, SHARED, ATOMIC, ACCESSES };
enum { MOST_WORDS = 300000, STEPS = 4, LIFE_MICROSECONDS = 40000 };

static MPI_Comm comm;
static MPI_File file;
static int rank, size, words, piece, descriptor;
static int64_t given[MOST_WORDS], got[MOST_WORDS], serial;

static void check_got(void)
{
    for (int i = 0; i < words; i++)
        CHECK(got[i] == given[i], "word %d of %d is %lld, not %lld", i, words, (long long)got[i], (long long)given[i]);
}

/* Reads this rank's words without MPI: in pieces from `first` on, `stride` words apart. */
static void check_stored(int64_t first, int length, int64_t stride)
{
    memset(got, 0, (size_t)words * sizeof *got);
    for (int i = 0; i < words / length; i++)
        CHECK_EQUAL(pread(descriptor, got + (ptrdiff_t)i * length, (size_t)length * sizeof *got,
                          (off_t)(first + i * stride) * (off_t)sizeof *got),
                    (size_t)length * sizeof *got);
    check_got();
}

static int set_view(void)
{
    MPI_Datatype block, tile;
    MPI_Type_contiguous(piece, MPI_INT64_T, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)piece * size * 8, &tile);
    MPI_Type_commit(&tile);
    int error = MPI_File_set_view(file, (MPI_Offset)rank * piece * 8, MPI_INT64_T, tile, "native", MPI_INFO_NULL);
    MPI_Type_free(&block);
    MPI_Type_free(&tile);
    return error;
}

static int interleaved_step(enum access access)
{
    MPI_Request request;
    int error = access == NONBLOCKING ? MPI_File_iwrite_at_all(file, 0, given, words, MPI_INT64_T, &request)
                : access == SPLIT     ? MPI_File_write_at_all_begin(file, 0, given, words, MPI_INT64_T)
                                      : MPI_File_write_at_all(file, 0, given, words, MPI_INT64_T, MPI_STATUS_IGNORE);
    if (!error && access == NONBLOCKING)
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    else if (!error && access == SPLIT)
        error = MPI_File_write_at_all_end(file, given, MPI_STATUS_IGNORE);
    if (error)
        return error;
    check_stored((int64_t)rank * piece, piece, (int64_t)piece * size);
    memset(got, 0, (size_t)words * sizeof *got);
    if (!(error = MPI_File_read_at_all(file, 0, got, words, MPI_INT64_T, MPI_STATUS_IGNORE)))
        check_got();
    return error;
}

static int shared_step(enum access access, int step)
{
    int error = (access == ORDERED ? MPI_File_write_ordered : MPI_File_write_shared)(file, given, words, MPI_INT64_T,
                                                                                     MPI_STATUS_IGNORE);
    if (error)
        return error;
    int64_t place = access == ORDERED ? step * size + rank : 0, first = 0;
    while (access == SHARED && pread(descriptor, &first, sizeof first, (off_t)place * words * 8) > 0 &&
           first != given[0])
        place++;
    check_stored(place * words, words, 0);
    return MPI_SUCCESS;
}

static void prepare_data(void)
{
    serial++;
    for (int i = 0; i < words; i++)
        given[i] = serial << 40 | (int64_t)world_rank << 24 | i;
}

/* Behind all that the steps write. */
static void check_independent_access(void)
{
    MPI_Offset place = ((MPI_Offset)STEPS * size + rank) * words * 8, byte;
    MPI_Offset displacement;
    MPI_Datatype etype, tile;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &displacement, &etype, &tile, representation);
    int has_view = etype == MPI_INT64_T;
    if (has_view)
        MPI_Type_free(&tile);
    place = has_view ? words : place;
    prepare_data();
    CHECK_ERROR(MPI_File_write_at(file, place, given, words, MPI_INT64_T, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_File_get_byte_offset(file, place, &byte);
    check_stored(byte / 8, piece, has_view ? (int64_t)piece * size : piece);
}

static int use_file(enum access access)
{
    int is_shared = access == ORDERED || access == SHARED;
    int error = access == ATOMIC ? MPI_File_set_atomicity(file, 1) : MPI_SUCCESS;
    if (!error && !is_shared)
        error = set_view();
    for (int step = 0; step < STEPS && !error; step++) {
        prepare_data();
        error = is_shared ? shared_step(access, step) : interleaved_step(access);
    }
    if (!error)
        error = MPI_File_sync(file);
    check_independent_access();
    return error;
}

static int count_open_files(void)
{
    int count = 0;
    for (int i = 0; i < 256; i++) {
        char link[32], path[4096] = "";
        (void)snprintf(link, sizeof link, "/proc/self/fd/%d", i);
        count += readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/round-");
    }
    return count;
}

/* Says whether all are done. The communicator is revoked in any case, which must not affect the file. */
static int run_round(const char *name, enum access access, int is_doomed)
{
    int error = MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPIX_Comm_revoke(comm);
    if (!error) {
        descriptor = open(name, O_RDONLY);
        error = use_file(access);
        int closing = MPI_File_close(&file);
        error = error ? error : closing;
        if (error)
            CHECK_ERROR(error, MPIX_ERR_PROC_FAILED);
        close(descriptor);
    }
    CHECK(file == MPI_FILE_NULL, "the handle remains");
    CHECK_EQUAL(count_open_files(), 0);
    int is_done = !error && !is_doomed;
    is_done = MPIX_Comm_agree(comm, &is_done) == MPI_SUCCESS && is_done;
    unlink(name);
    renew(&comm, &rank, &size);
    return is_done;
}

int main(int argc, char **argv)
{
    test_start();
    return_errors();
    comm = MPI_COMM_WORLD;
    renew(&comm, &rank, &size);
    int victims = (int)strtol(argv[1], NULL, 10), is_doomed = is_victim(victims);
    if (is_doomed)
        die_within(LIFE_MICROSECONDS);
    for (int round = 0, is_done = 0; !is_done; round++) {
        char name[64];
        (void)snprintf(name, sizeof name, "round-%ld-%d", number_from_environment("SEED"), round);
        enum access access = (enum access)(argc > 2 ? strtol(argv[2], NULL, 10) : random_below(ACCESSES));
        int is_long = random_below(2);
        words = !is_long ? 1000 : access == SPLIT ? MOST_WORDS : 40000;
        piece = is_long ? 500 : 10;
        is_done = run_round(name, access, is_doomed);
    }
    CHECK_EQUAL(size, world_size - victims);
    printf("survived\n");
    MPI_Comm_free(&comm);
    return test_finish();
}
