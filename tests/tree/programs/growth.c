/* growth COUNT...: does each kind of work on that many items, and names it. Callgrind counts each call of `measured`.
 * One process does it all, so that nothing polls. */
#include "mpi/check.h"

enum { MOST = 20000 };

static MPI_Request requests[2 * MOST];
static int numbers[MOST];

/* Every number below `count` once, in neither direction. */
static int shuffled(int i, int count)
{
    return (int)((int64_t)i * 7919 % count);
}

static void attributes(int count)
{
    MPI_Comm comm, copy;
    void *value;
    int found;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < count; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &numbers[i], NULL);
        MPI_Comm_set_attr(comm, numbers[i], &numbers[i]);
    }
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < count; i++) {
        int *key = &numbers[shuffled(i, count)];
        MPI_Comm_get_attr(copy, *key, &value, &found);
        CHECK(found && value == key, "an attribute is lost");
        MPI_Comm_delete_attr(comm, *key);
        MPI_Comm_free_keyval(key);
    }
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
}

static void info_keys(int count)
{
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY + 1];
    MPI_Info_create(&info);
    for (int i = 0; i < count; i++) {
        (void)snprintf(key, sizeof key, "%d", i);
        MPI_Info_set(info, key, "");
    }
    MPI_Info_dup(info, &copy);
    for (int left = count; left > 0; left--) {
        MPI_Info_get_nthkey(copy, left / 3, key);
        MPI_Info_delete(copy, key);
    }
    MPI_Info_free(&copy);
    MPI_Info_free(&info);
}

static void error_codes(int count)
{
    for (int i = 0, error_class; i < count; i++) {
        MPI_Add_error_code(MPI_ERR_OTHER, &numbers[i]);
        MPI_Add_error_class(&error_class);
        MPI_Remove_error_class(error_class);
    }
    for (int i = 0; i < count; i++)
        MPI_Remove_error_code(numbers[shuffled(i, count)]);
}

static void communicators(int count)
{
    static MPI_Comm comms[MOST];
    static MPI_Group groups[MOST];
    for (int i = 0; i < count; i++) {
        i % 2 ? MPI_Comm_dup(MPI_COMM_SELF, &comms[i]) : MPI_Comm_split(MPI_COMM_SELF, 0, 0, &comms[i]);
        MPI_Comm_group(comms[i], &groups[i]);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, comms[i]);
        MPI_Ibarrier(comms[i], &requests[i]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++) {
        MPI_Group_free(&groups[i]);
        (i % 2 ? MPI_Comm_free : MPI_Comm_disconnect)(&comms[shuffled(i, count)]);
    }
}

static void datatypes(int count)
{
    static MPI_Datatype types[MOST];
    static MPI_Aint places[MOST];
    MPI_Datatype chain = MPI_BYTE, outer;
    for (int i = 0; i < count; i++, chain = outer) {
        MPI_Type_vector(2, 1, 2 + i, MPI_INT, &types[i]);
        places[i] = 3 * i + i % 2;
        numbers[i] = 1;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, places[i] + 2}, (MPI_Datatype[]){chain, MPI_BYTE},
                               &outer);
        MPI_Type_commit(&outer);
        if (i)
            MPI_Type_free(&chain);
    }
    MPI_Type_create_struct(count, numbers, places, types, &outer);
    MPI_Type_commit(&outer);
    for (int i = 0; i < count; i++)
        MPI_Type_free(&types[i]);
    MPI_Type_free(&outer);
    MPI_Type_free(&chain);
}

static void set_unexpected_limit(unsigned long long bytes)
{
    int index, count;
    MPI_T_cvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    MPI_T_cvar_get_index("unexpected_limit", &index);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &bytes), MPI_SUCCESS);
    MPI_T_cvar_handle_free(&handle);
    MPI_T_finalize();
}

/* The first message pauses the sender, so the others stay in the buffer. */
static void buffered_sends(int count)
{
    set_unexpected_limit(0);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < count; i++) {
        MPI_Bsend(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
        MPI_Buffer_iflush(&requests[i]);
    }
    for (int i = count; i-- > 0;)
        MPI_Recv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    set_unexpected_limit(1 << 25);
}

static void pending_requests(int count)
{
    int completed;
    for (int i = 0; i < count; i++)
        MPI_Irecv(NULL, 0, MPI_INT, 0, shuffled(i, count), MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < count; i++)
        MPI_Issend(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[count + i]);
    MPI_Waitall(count, requests + count, MPI_STATUSES_IGNORE);
    MPI_Testsome(count, requests, &completed, numbers, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(completed, count);
}

static void disconnecting_with_traffic(int count)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < count; i++)
        MPI_Issend(&world_rank, 1, MPI_INT, 0, i, comm, &requests[count + i]);
    MPI_Probe(0, count - 1, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        MPI_Irecv(&numbers[i], 1, MPI_INT, 0, i, comm, &requests[i]);
    MPI_Comm_disconnect(&comm);
    MPI_Waitall(2 * count, requests, MPI_STATUSES_IGNORE);
}

static void cancelled_sends(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Issend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
    for (int i = 0; i < count; i++) {
        MPI_Request *request = &requests[i % 2 ? i / 2 : count - 1 - i / 2];
        MPI_Cancel(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    }
}

static void probed_messages(int count)
{
    static MPI_Message messages[MOST];
    for (int i = 0; i < count; i++)
        MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
    for (int i = 0; i < count; i++)
        MPI_Mprobe(MPI_ANY_SOURCE, shuffled(i, count), MPI_COMM_SELF, &messages[i], MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        MPI_Mrecv(NULL, 0, MPI_INT, &messages[i], MPI_STATUS_IGNORE);
}

static void partitions(int count)
{
    static int received[MOST];
    MPI_Psend_init(numbers, count, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(received, count, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    for (int i = 0, has_arrived; i < count; i++) {
        MPI_Pready(shuffled(i, count), requests[0]);
        MPI_Parrived(requests[1], i, &has_arrived);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void open_files(int count)
{
    static MPI_File files[MOST];
    for (int i = 0; i < count / 4; i++) {
        MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &files[i]);
        MPI_File_iwrite_all(files[i], numbers, 1, MPI_INT, &requests[i]);
    }
    MPI_Waitall(count / 4, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count / 4; i++)
        MPI_File_close(&files[i]);
}

static void failed_tests(int count)
{
    for (int i = 0, is_over; i < count; i++) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
        MPI_Test(&requests[i], &is_over, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < count; i++)
        MPI_Cancel(&requests[shuffled(i, count)]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

/* A call through a pointer keeps the compiler from renaming it. */
static void measured(void (*work)(int), int count)
{
    work(count);
    __asm__ volatile("");
}

static void measure(const char *name, void (*work)(int), char **counts)
{
    static void (*volatile call)(void (*)(int), int) = measured;
    for (; *counts; counts++) {
        int count = (int)strtol(*counts, NULL, 10);
        CHECK(count <= MOST, "%d items are too many", count);
        void *volatile block = malloc(1 << 16); /* It has malloc sort what the work before has freed. */
        free(block);
        call(work, count);
        printf("%s %d\n", name, count);
    }
}

#define MEASURE(work) measure(#work, work, argv + 1)

int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MEASURE(disconnecting_with_traffic); /* first, since it looks once at all objects that have ever existed */
        MEASURE(attributes);
        MEASURE(info_keys);
        MEASURE(error_codes);
        MEASURE(communicators);
        MEASURE(datatypes);
        MEASURE(buffered_sends);
        MEASURE(pending_requests);
        MEASURE(cancelled_sends);
        MEASURE(probed_messages);
        MEASURE(partitions);
        MEASURE(open_files);
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        measure("failed_tests_after_a_spawn", failed_tests, argv + 1);
    }
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
