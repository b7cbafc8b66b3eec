/* Hosts that cache a file apart still lose no byte, and see each other's. It counts the wrong files of each kind.
 * Given SERVER CLIENT..., the ranks use these mounts of one folder in turn; otherwise caching_client.h plays the part.
 * ranks: 3
 * variant: CLIENT=nfs
 * variant: CLIENT=nfs LOCKS=local
 * variant: CLIENT=unknown
 * variant: CLIENT=unknown LOCKS=none
 * marks: 64-bit
 */
#include "caching_client.h"

#include <sys/wait.h>

enum { FILES = 10, MOST_BYTES = 12 << 20 };
enum way { AT, AT_ALL, NONBLOCKING, NONBLOCKING_ALL, SPLIT, POINTER, ORDERED, SHARED };

static char server[4096] = ".", name[64];
static int serial; /* of the present file */
static bool is_wrong;
static unsigned char expected[MOST_BYTES], buffer[MOST_BYTES];

/* Tells the first fault that this rank finds in a file. */
static void note_fault(int line, const char *what)
{
    if (!is_wrong)
        (void)fprintf(stderr, "%s:%d: rank %d, %s: %s\n", __FILE__, line, world_rank, name, what);
    is_wrong = true;
}

#define EXPECT(condition) ((condition) ? (void)0 : note_fault(__LINE__, #condition))

static void note_error(MPI_File *file, int *error, ...)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    (void)file;
    MPI_Error_string(*error, text, &length);
    note_fault(__LINE__, text);
}

static void meet(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void publish(MPI_File file)
{
    MPI_File_sync(file);
    meet();
    MPI_File_sync(file);
}

static MPI_File open_on(MPI_Comm comm, int mode)
{
    MPI_File file;
    CHECK_ERROR(MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_Errhandler handler;
    MPI_File_create_errhandler(note_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    return file;
}

/* Never zero, and the same on all ranks. */
static void draw_contents(int from, int end)
{
    for (int i = from, step = 1 + 2 * random_below(100), first = random_below(255); i < end; i++)
        expected[i] = (unsigned char)(1 + (first + (unsigned)i * step) % 251);
}

static const char *on_server(void)
{
    static char path[sizeof server + sizeof name];
    (void)snprintf(path, sizeof path, "%s/%s", server, name);
    return path;
}

/* stdio does not go through caching_client.h. */
static void expect_on_server(int bytes)
{
    meet();
    if (world_rank == 0) {
        FILE *plain = fopen(on_server(), "rbe");
        CHECK(plain, "%s is missing", on_server());
        EXPECT(fread(buffer, 1, (size_t)bytes + 1, plain) == (size_t)bytes && !memcmp(buffer, expected, (size_t)bytes));
        (void)fclose(plain);
    }
    meet();
}

static void expect_contents(MPI_File file, int bytes)
{
    MPI_Status status;
    int count = -1;
    MPI_File_read_at(file, 0, buffer, bytes + 1, MPI_BYTE, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    EXPECT(count == bytes && memcmp(buffer, expected, (size_t)bytes) == 0);
}

static void expect_size(MPI_File file, int bytes)
{
    MPI_Offset size, end;
    MPI_File_get_size(file, &size);
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &end);
    EXPECT(size == bytes && end == bytes);
}

static void write_range(MPI_File file, int from, int end)
{
    MPI_File_write_at(file, from, expected + from, end - from, MPI_BYTE, MPI_STATUS_IGNORE);
}

/* The writer makes or changes the file by itself. */
static void write_alone(int writer, int from, int end)
{
    draw_contents(from, end);
    meet();
    if (world_rank == writer) {
        MPI_File file = open_on(MPI_COMM_SELF, MPI_MODE_CREATE | MPI_MODE_WRONLY);
        write_range(file, from, end);
        MPI_File_close(&file);
    }
    meet();
}

static void view_in_turns(MPI_File file, int length, const char *representation)
{
    MPI_Datatype block, spaced;
    MPI_Type_contiguous(length, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)length * world_size, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, (MPI_Offset)length * world_rank, MPI_BYTE, spaced, representation, MPI_INFO_NULL);
    MPI_Type_free(&block);
    MPI_Type_free(&spaced);
}

static void write_by(enum way way, MPI_File file, int count)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status *none = MPI_STATUS_IGNORE;
    if (way == AT || way == AT_ALL)
        (way == AT ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, buffer, count, MPI_BYTE, none);
    else if (way == NONBLOCKING || way == NONBLOCKING_ALL)
        (way == NONBLOCKING ? MPI_File_iwrite : MPI_File_iwrite_all)(file, buffer, count, MPI_BYTE, &request);
    else if (way == SPLIT)
        MPI_File_write_all_begin(file, buffer, count, MPI_BYTE), MPI_File_write_all_end(file, buffer, none);
    else if (way == POINTER)
        MPI_File_write(file, buffer, count, MPI_BYTE, none);
    else
        (way == ORDERED ? MPI_File_write_ordered : MPI_File_write_shared)(file, buffer, count, MPI_BYTE, none);
    MPI_Wait(&request, none);
}

/* The ranks take turns in a new file, with `pieces` blocks of `length` bytes each. */
static void write_in_turns(MPI_Comm comm, enum way way, int length, int pieces, const char *representation)
{
    int bytes = length * pieces * world_size;
    draw_contents(0, bytes);
    for (int i = length; i < bytes && way == SHARED; i++) /* so that their order does not matter */
        expected[i] = expected[i - length];
    for (size_t i = 0; i < (size_t)pieces; i++)
        memcpy(buffer + i * length, expected + (i * world_size + world_rank) * length, (size_t)length);
    MPI_File file = open_on(comm, MPI_MODE_CREATE | (serial % 2 ? MPI_MODE_RDWR : MPI_MODE_WRONLY));
    if (way < ORDERED)
        view_in_turns(file, length, representation);
    meet();
    write_by(way, file, length * pieces);
    meet();
    MPI_File_close(&file);
    expect_on_server(bytes);
    file = open_on(MPI_COMM_WORLD, MPI_MODE_RDONLY);
    expect_contents(file, bytes);
    MPI_File_close(&file);
}

static void small_blocks(void)
{
    write_in_turns(MPI_COMM_WORLD, AT, 1000, 1, "native");
}

static void large_blocks(void)
{
    write_in_turns(MPI_COMM_WORLD, AT_ALL, 1000000, 1, "native");
}

static void strided_blocks(void)
{
    int length = 1 + random_below(3000), pieces = 2 + random_below(20);
    write_in_turns(MPI_COMM_WORLD, (enum way)(serial % ORDERED), length, pieces, serial % 5 ? "native" : "external32");
}

static void shared_pointer(void)
{
    write_in_turns(MPI_COMM_WORLD, serial % 4 < 2 ? ORDERED : SHARED, 1 + random_below(9000), 1, "native");
}

static void separate_opens(void)
{
    write_in_turns(MPI_COMM_SELF, AT, 1 + random_below(3000), 3, "native");
}

/* Each rank has read the old bytes, when one changes some and adds others. */
static void change_and_publish(MPI_Comm comm)
{
    int old = 1 + random_below(20000), from = random_below(old), end = old + serial % 2 * random_below(20000);
    int writer = random_below(world_size);
    write_alone(random_below(world_size), 0, old);
    MPI_File file = open_on(comm, comm == MPI_COMM_WORLD || world_rank == writer ? MPI_MODE_RDWR : MPI_MODE_RDONLY);
    for (int pass = 0; pass < 2; pass++) {
        expect_contents(file, pass ? end : old);
        publish(file);
        draw_contents(from, end);
        if (world_rank == writer)
            write_range(file, from, end);
        publish(file);
    }
    expect_contents(file, end);
    expect_size(file, end);
    int length = 1 + random_below(50), count = end / (length * world_size) * length;
    view_in_turns(file, length, "native");
    MPI_File_read_all(file, buffer, count, MPI_BYTE, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        EXPECT(buffer[i] == expected[(i / length * world_size + world_rank) * length + i % length]);
    MPI_File_close(&file);
}

static void sync_barrier_sync(void)
{
    change_and_publish(MPI_COMM_WORLD);
}

static void sync_of_separate_opens(void)
{
    change_and_publish(MPI_COMM_SELF);
}

static void resizing(void)
{
    int written = 5000 + random_below(20000), cut = random_below(written), grown = written + 2000 + random_below(20000);
    bool reads = serial % 2;
    MPI_File file = open_on(MPI_COMM_WORLD, MPI_MODE_CREATE | (reads ? MPI_MODE_RDWR : MPI_MODE_WRONLY));
    draw_contents(0, written);
    memset(expected + written, 0, (size_t)(grown - written));
    if (world_rank == world_size - 1)
        write_range(file, 0, written);
    publish(file);
    int sizes[] = {written + 1000, cut, grown - 1000, grown};
    for (int i = 0; i < LENGTH(sizes); i++) {
        (i % 3 ? MPI_File_set_size : MPI_File_preallocate)(file, sizes[i]);
        memset(expected + sizes[i], 0, (size_t)(grown - sizes[i]));
        expect_size(file, sizes[i]);
        if (reads)
            expect_contents(file, sizes[i]);
    }
    MPI_File_close(&file);
    expect_on_server(grown);
    struct stat facts;
    EXPECT(!reads || (stat(on_server(), &facts) == 0 && facts.st_blocks * 512 >= grown));
}

static void appending(void)
{
    int end = 0;
    for (int writer = 0; writer < world_size; writer++) {
        int from = end;
        draw_contents(from, end += 1 + random_below(5000));
        MPI_File file = open_on(MPI_COMM_WORLD, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_APPEND);
        if (world_rank == writer)
            (serial % 2 ? MPI_File_write : MPI_File_write_shared)(file, expected + from, end - from, MPI_BYTE,
                                                                  MPI_STATUS_IGNORE);
        MPI_File_close(&file);
    }
    expect_on_server(end);
}

/* With no bytes, the file must be missing. */
static void expect_by_name(int bytes)
{
    MPI_File file;
    int error = class_of_error(MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    EXPECT(error == (bytes ? MPI_SUCCESS : MPI_ERR_NO_SUCH_FILE));
    if (error)
        return;
    expect_contents(file, bytes);
    MPI_File_close(&file);
}

/* One host makes, moves and deletes a file, whose name the others have just looked up. */
static void changing_names(void)
{
    int actor = random_below(world_size), bytes = 1 + random_below(5000);
    expect_by_name(0);
    write_alone(actor, 0, bytes);
    expect_by_name(bytes);
    CHECK(world_rank != actor || rename(name, "moved") == 0, "cannot move %s", name);
    write_alone(actor, 0, bytes);
    expect_by_name(bytes);
    if (world_rank == actor)
        EXPECT(MPI_File_delete(name, MPI_INFO_NULL) == MPI_SUCCESS);
    expect_by_name(0);
    write_alone(actor, 0, bytes);
    if (world_rank == (actor + 1) % world_size)
        EXPECT(MPI_File_delete(name, MPI_INFO_NULL) == MPI_SUCCESS);
}

/* All ranks write and read the same scattered bytes, without a sync. */
static void atomic_mode(void)
{
    enum { PIECES = 12, TURNS = 4 };
    MPI_Datatype spaced;
    MPI_File file = open_on(MPI_COMM_WORLD, MPI_MODE_CREATE | MPI_MODE_RDWR);
    MPI_Type_create_resized(MPI_BYTE, 0, 1500, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    MPI_File_set_atomicity(file, 1);
    for (int turn = 0; turn < TURNS; turn++) {
        memset(buffer, 1 + turn * world_size + world_rank, PIECES);
        MPI_File_write_at(file, 0, buffer, PIECES, MPI_BYTE, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, buffer, PIECES, MPI_BYTE, MPI_STATUS_IGNORE);
        EXPECT(memcmp(buffer, buffer + 1, PIECES - 1) == 0);
        meet();
    }
    memset(expected, 255, PIECES);
    if (world_rank == serial % world_size)
        write_range(file, 0, PIECES);
    meet();
    expect_contents(file, PIECES);
    MPI_File_close(&file);
}

/* A fork waits for a read that may be direct, as open(2) demands, and a sync publishes an unfinished write. */
static void nonblocking_and_forks(void)
{
    int length = 1 + random_below(50), count = (1 + random_below(1 << 19) / length) * length;
    write_alone(random_below(world_size), 0, count * world_size);
    MPI_File file = open_on(MPI_COMM_WORLD, MPI_MODE_RDWR);
    MPI_Request request;
    int status;
    memset(buffer, 0, (size_t)count);
    slow_read = READ_IS_DUE;
    MPI_File_iread_at(file, 0, buffer, count, MPI_BYTE, &request);
    while (slow_read == READ_IS_DUE)
        sleep_microseconds(100);
    pid_t child = fork();
    if (child == 0)
        syscall(SYS_exit_group, slow_read != READ_IS_OVER); /* past the sanitizers' checks at exit */
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(memcmp(buffer, expected, (size_t)count) == 0);
    publish(file);
    int from = random_below(count), writer = random_below(world_size);
    draw_contents(from, count);
    if (world_rank == writer) {
        MPI_File_iwrite_at(file, from, expected + from, count - from, MPI_BYTE, &request);
        MPI_Request_free(&request);
    }
    publish(file);
    view_in_turns(file, length, "native");
    MPI_File_iread_all(file, buffer, count, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        EXPECT(buffer[i] == expected[(i / length * world_size + world_rank) * length + i % length]);
    MPI_File_close(&file);
}

/* The server has room for SERVER_BYTES. The writer must learn that, at the latest when it closes the file. */
static void full_disk(void)
{
    MPI_File file = open_on(MPI_COMM_WORLD, MPI_MODE_CREATE | MPI_MODE_WRONLY);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    bool writes = world_rank == world_size - 1;
    int error = MPI_File_write_at(file, 0, buffer, writes ? MOST_BYTES : 0, MPI_BYTE, MPI_STATUS_IGNORE);
    int late = MPI_File_close(&file);
    EXPECT(!writes || class_of_error(error ? error : late) == MPI_ERR_NO_SPACE);
    if (late)
        MPI_File_close(&file);
}

/* On a coherent file system, or one that the hint calls so, there is nothing to pay. */
static void check_no_cost(void)
{
    MPI_File file;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "coherent_cache", variable_is("CLIENT", "nfs") ? "true" : "false");
    is_called_local = !variable_is("CLIENT", "nfs");
    costly_calls = 0;
    MPI_File_open(MPI_COMM_WORLD, "local.shared", MPI_MODE_CREATE | MPI_MODE_RDWR, info, &file);
    write_range(file, world_rank, world_rank + 1);
    publish(file);
    MPI_File_read_at_all(file, 0, buffer, 1, MPI_BYTE, MPI_STATUS_IGNORE);
    CHECK_ERROR(MPI_File_close(&file), MPI_SUCCESS);
    CHECK_EQUAL(costly_calls, 0);
    MPI_Info_free(&info);
}

static int count_wrong(const char *title, void (*try_file)(void), int files)
{
    int wrong = 0;
    for (int i = 0; i < files; i++) {
        (void)snprintf(name, sizeof name, "%ld-%d.shared", number_from_environment("SEED"), ++serial);
        is_wrong = false;
        try_file();
        MPI_Allreduce(MPI_IN_PLACE, &is_wrong, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
        wrong += is_wrong;
        if (world_rank == 0)
            (void)remove(on_server());
    }
    if (world_rank == 0)
        printf("%s: %d of %d files are wrong\n", title, wrong, files);
    return wrong;
}

#define COUNT_WRONG(function) count_wrong(#function, function, scaled(FILES))

int main(int count, char **words)
{
    test_start();
    if (count > 2) {
        (void)snprintf(server, sizeof server, "%s", words[1]);
        CHECK(chdir(words[2 + world_rank % (count - 2)]) == 0, "a mount is missing");
    }
    int wrong = COUNT_WRONG(small_blocks);
    wrong += COUNT_WRONG(large_blocks);
    wrong += COUNT_WRONG(strided_blocks);
    wrong += COUNT_WRONG(shared_pointer);
    if (!variable_is("CLIENT", "unknown") || !getenv("LOCKS")) /* nothing could keep these apart */
        wrong += COUNT_WRONG(separate_opens);
    wrong += COUNT_WRONG(sync_barrier_sync);
    wrong += COUNT_WRONG(sync_of_separate_opens);
    wrong += COUNT_WRONG(appending);
    wrong += COUNT_WRONG(changing_names);
    wrong += COUNT_WRONG(atomic_mode);
    wrong += COUNT_WRONG(resizing);
    if (count > 2 || getenv("CLIENT"))
        wrong += count_wrong("nonblocking_and_forks", nonblocking_and_forks, scaled(count > 2 ? FILES : 2));
    if (count > 2 || getenv("CLIENT"))
        wrong += count_wrong("full_disk", full_disk, 1);
    if (getenv("CLIENT"))
        check_no_cost();
    return test_finish() || wrong;
}
