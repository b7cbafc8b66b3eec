/* turmoil VICTIMS THREADS: messages of every mode, collectives in every form and constructors, all with checked data,
 * while that many ranks are killed and communicators are revoked at random. Each thread has a communicator. */
#include "survival/programs/survival.h"

#include <pthread.h>
#include <string.h>

enum { MOST = 60000, STEPS = 8, POISON = -7, PARTITIONS = 3, MOST_RANKS = 64, MOST_THREADS = 8 };
enum { ALL_ROUNDS = 48, DYING_MICROSECONDS = 3000 };

struct player {
    int number;
    MPI_Comm comm, side; /* the second is never revoked */
    int rank, size;
    uint64_t random; /* the same in all ranks */
    int key;         /* of the step */
    int *out, *in, *private_memory, *heap_memory;
    int *returned, returned_count; /* the buffer of a call that has failed */
};

static int victims[MOST_RANKS], victim_count, least_rounds, fatal_round;

static int draw(struct player *player, int limit)
{
    return (int)(random_next(&player->random) % (uint64_t)limit);
}

static int word(int key, int rank, int index)
{
    return (key * 31 + rank * 1009 + index * 7) & 0xfffff;
}

static void fill(int *data, int count, int key, int rank)
{
    for (int i = 0; i < count; i++)
        data[i] = word(key, rank, i);
}

static void verify(const int *data, int count, int key, int rank)
{
    for (int i = 0; i < count; i++)
        CHECK(data[i] == word(key, rank, i), "word %d of %d from rank %d is %d", i, count, rank, data[i]);
}

static int has_failed(int code)
{
    int class = class_of_error(code), length;
    char text[MPI_MAX_ERROR_STRING] = "";
    if (code)
        MPI_Error_string(code, text, &length);
    CHECK(!code || class == MPIX_ERR_REVOKED || (victim_count && class == MPIX_ERR_PROC_FAILED), "%s", text);
    return code != MPI_SUCCESS;
}

static int draw_count(struct player *player)
{
    static const int counts[] = {0, 1, 3, 24, 300, 5001, 15000, 21000, MOST};
    return counts[draw(player, LENGTH(counts))];
}

/* One wait or test, in the given form. */
static int attempt(int form, MPI_Request requests[2], int *is_over)
{
    MPI_Status statuses[2];
    int flag = 1, index = 0, count = 2, indices[2], code;
    switch (form) {
    case 0:
        code = MPI_Wait(&requests[0], statuses);
        code = code ? code : MPI_Wait(&requests[1], statuses);
        break;
    case 1:
        code = MPI_Waitall(2, requests, statuses);
        break;
    case 2:
        code = MPI_Testall(2, requests, &flag, statuses);
        break;
    case 3:
        code = MPI_Waitany(2, requests, &index, statuses);
        flag = index == MPI_UNDEFINED;
        break;
    case 4:
        code = MPI_Testany(2, requests, &index, &flag, statuses);
        flag &= index == MPI_UNDEFINED;
        break;
    default:
        code = (form == 5 ? MPI_Waitsome : MPI_Testsome)(2, requests, &count, indices, statuses);
        flag = count == MPI_UNDEFINED;
    }
    *is_over = flag;
    for (int i = 0; class_of_error(code) == MPI_ERR_IN_STATUS && i < count; i++)
        if (statuses[i].MPI_ERROR && statuses[i].MPI_ERROR != MPI_ERR_PENDING)
            return statuses[i].MPI_ERROR;
    return code;
}

/* Ends both requests. `code` is that of the calls so far. */
static int finish(struct player *player, MPI_Request requests[2], int code)
{
    int form = draw(player, 7);
    for (int is_over = 0; !code && !is_over;)
        code = attempt(form, requests, &is_over);
    int failed = (victim_count && class_of_error(code) == MPIX_ERR_PROC_FAILED_PENDING) || has_failed(code);
    if (failed)
        MPIX_Comm_revoke(player->comm);
    for (int i = 0; i < 2; i++) {
        has_failed(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    }
    return failed;
}

static int receive_probed(struct player *player, int count, int from, int tag)
{
    MPI_Message message;
    int code = MPI_Mprobe(from, tag, player->comm, &message, MPI_STATUS_IGNORE);
    MPI_Iprobe(MPI_ANY_SOURCE, tag, player->comm, &(int){0}, MPI_STATUS_IGNORE); /* so that news can come between */
    return code ? code : MPI_Mrecv(player->in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
}

static int exchange_partitions(struct player *player, int count, int to, int from, int tag, MPI_Request requests[2])
{
    MPI_Precv_init(player->in, 1, count, MPI_INT, from, tag, player->comm, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(player->out, PARTITIONS, count / PARTITIONS, MPI_INT, to, tag, player->comm, MPI_INFO_NULL,
                   &requests[1]);
    CHECK_ERROR(MPI_Startall(2, requests), MPI_SUCCESS);
    CHECK_ERROR(MPI_Pready_range(0, PARTITIONS - 1, requests[1]), MPI_SUCCESS);
    int has_arrived = 0, code = MPI_Parrived(requests[0], 0, &has_arrived);
    if (has_arrived)
        verify(player->in, count, player->key, from);
    return code;
}

/* Each of these steps returns whether it has failed. */
static int exchange(struct player *player, int tag)
{
    static __typeof__(MPI_Send) *const sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend};
    static __typeof__(MPI_Isend) *const starts[] = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    static __typeof__(MPI_Isend) *const inits[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init};
    int count = draw_count(player), shift = draw(player, player->size), mode = draw(player, 3), code = MPI_SUCCESS;
    int to = (player->rank + shift) % player->size, from = (player->rank + player->size - shift) % player->size;
    int source = draw(player, 3) ? from : MPI_ANY_SOURCE, *in = player->in, *out = player->out, way = draw(player, 9);
    MPI_Comm comm = player->comm;
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    count -= way == 8 ? count % PARTITIONS : 0;
    fill(way == 6 ? in : out, count, player->key, player->rank);
    if (way <= 1)
        CHECK_ERROR(MPI_Irecv(in, count, MPI_INT, source, tag, comm, &requests[0]), MPI_SUCCESS);
    if (way >= 1 && way <= 3)
        CHECK_ERROR(starts[mode](out, count, MPI_INT, to, tag, comm, &requests[1]), MPI_SUCCESS);
    if (way == 0) {
        code = sends[mode](out, count, MPI_INT, to, tag, comm);
    } else if (way == 2) {
        code = MPI_Recv(in, count, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
    } else if (way == 3) {
        code = receive_probed(player, count, source, tag);
    } else if (way == 4) {
        MPI_Recv_init(in, count, MPI_INT, source, tag, comm, &requests[0]);
        inits[mode](out, count, MPI_INT, to, tag, comm, &requests[1]);
        CHECK_ERROR(MPI_Startall(2, requests), MPI_SUCCESS);
    } else if (way == 5) {
        code = MPI_Sendrecv(out, count, MPI_INT, to, tag, in, count, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
    } else if (way == 6) {
        code = MPI_Sendrecv_replace(in, count, MPI_INT, to, tag, source, tag, comm, MPI_STATUS_IGNORE);
    } else if (way == 7) {
        MPI_Isendrecv(out, count, MPI_INT, to, tag, in, count, MPI_INT, source, tag, comm, &requests[0]);
    } else if (way == 8) {
        code = exchange_partitions(player, count, to, from, tag, requests);
    }
    int failed = finish(player, requests, code);
    if (!failed)
        verify(in, count, player->key, from);
    player->returned_count = count;
    return failed;
}

/* Calls a collective in one of its three forms. */
#define CALL(blocking, nonblocking, ...)              \
    (form == 0   ? blocking(__VA_ARGS__)              \
     : form == 1 ? nonblocking(__VA_ARGS__, &request) \
                 : blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request))

/* Nobody revokes after a failure here, so each rank has to find out by itself. */
static int collect(struct player *player)
{
    int count = draw_count(player), form = draw(player, 4) % 3, root = draw(player, player->size),
        kind = draw(player, 7);
    int size = player->size, block = count / size, key = player->key, *in = player->in, *out = player->out, code;
    MPI_Comm comm = player->comm;
    MPI_Request request = MPI_REQUEST_NULL;
    fill(kind == 0 && player->rank == root ? in : out, count, key, player->rank);
    if (kind == 0)
        code = CALL(MPI_Bcast, MPI_Ibcast, in, count, MPI_INT, root, comm);
    else if (kind == 1)
        code = CALL(MPI_Allreduce, MPI_Iallreduce, out, in, count, MPI_INT, MPI_SUM, comm);
    else if (kind == 2)
        code = CALL(MPI_Scan, MPI_Iscan, out, in, count, MPI_INT, MPI_SUM, comm);
    else if (kind == 3)
        code = CALL(MPI_Allgather, MPI_Iallgather, out, block, MPI_INT, in, block, MPI_INT, comm);
    else if (kind == 4)
        code = CALL(MPI_Gather, MPI_Igather, out, block, MPI_INT, in, block, MPI_INT, root, comm);
    else if (kind == 5)
        code = CALL(MPI_Alltoall, MPI_Ialltoall, out, block, MPI_INT, in, block, MPI_INT, comm);
    else
        code = CALL(MPI_Barrier, MPI_Ibarrier, comm);
    if (form == 2)
        CHECK_ERROR(MPI_Start(&request), MPI_SUCCESS);
    if (form)
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == 2)
        MPI_Request_free(&request);
    player->returned_count = count;
    if (has_failed(code)) {
        has_failed(code = MPI_Barrier(comm));
        CHECK(code, "a collective has succeeded after one had failed");
        return 1;
    }
    if (kind == 0)
        verify(in, count, key, root);
    for (int i = 0; (kind == 1 || kind == 2) && i < count; i++) {
        int sum = 0;
        for (int rank = 0; rank < (kind == 1 ? size : player->rank + 1); rank++)
            sum += word(key, rank, i);
        CHECK_EQUAL(in[i], sum);
    }
    for (int rank = 0; (kind == 3 || (kind == 4 && player->rank == root)) && rank < size; rank++)
        verify(in + (ptrdiff_t)rank * block, block, key, rank);
    for (int i = 0; kind == 5 && i < size * block; i++)
        CHECK_EQUAL(in[i], word(key, i / block, player->rank * block + i % block));
    return 0;
}

static int all_agree(struct player *player, int is_well)
{
    return !has_failed(MPIX_Comm_agree(player->comm, &is_well)) && is_well;
}

static int join_halves(struct player *player, MPI_Comm *made)
{
    MPI_Comm half = MPI_COMM_NULL, inter = MPI_COMM_NULL, copy = MPI_COMM_NULL;
    int side = player->rank % 2;
    int is_well = all_agree(player, !has_failed(MPI_Comm_split(player->comm, side, 0, &half))) &&
                  all_agree(player, !has_failed(MPI_Intercomm_create(half, 0, player->comm, !side, 5, &inter))) &&
                  all_agree(player, !has_failed(MPI_Comm_split(inter, 0, 0, &copy))) &&
                  !has_failed(MPI_Intercomm_merge(copy, side, made));
    MPI_Comm *all[] = {&half, &inter, &copy};
    for (int i = 0; i < LENGTH(all); i++)
        if (*all[i] != MPI_COMM_NULL)
            MPI_Comm_free(all[i]);
    return is_well ? MPI_SUCCESS : MPIX_ERR_REVOKED;
}

static int construct(struct player *player)
{
    MPI_Comm comm = player->comm, made = MPI_COMM_NULL;
    MPI_Group group;
    MPI_Request request;
    int kind = draw(player, player->size > 1 ? 9 : 8), next = (player->rank + 1) % player->size, code;
    MPI_Comm_group(comm, &group);
    if (kind == 0)
        code = MPI_Comm_dup(comm, &made);
    else if (kind == 1)
        code = MPI_Comm_idup(comm, &made, &request) ? MPI_ERR_OTHER : MPI_Wait(&request, MPI_STATUS_IGNORE);
    else if (kind == 2)
        code = MPI_Comm_split(comm, player->rank % 2, -player->rank, &made);
    else if (kind == 3)
        code = MPI_Comm_create(comm, group, &made);
    else if (kind == 4)
        code = MPI_Comm_create_group(comm, group, 3, &made);
    else if (kind == 5)
        code = MPI_Cart_create(comm, 1, &player->size, &(int){1}, 0, &made);
    else if (kind == 6)
        code = MPI_Dist_graph_create(comm, 1, &player->rank, &(int){1}, &next, &(int){1}, MPI_INFO_NULL, 0, &made);
    else if (kind == 7)
        code = MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &made);
    else
        code = join_halves(player, &made);
    MPI_Group_free(&group);
    int is_well = all_agree(player, !has_failed(code)), sum, size;
    if (is_well && made != MPI_COMM_NULL) {
        MPI_Comm_size(made, &size);
        is_well = !has_failed(MPI_Allreduce(&player->key, &sum, 1, MPI_INT, MPI_SUM, made));
        CHECK(!is_well || sum == size * player->key, "constructor %d has mixed up its members", kind);
    }
    if (made != MPI_COMM_NULL)
        MPI_Comm_free(&made);
    return !all_agree(player, is_well);
}

static int play_steps(struct player *player)
{
    int kind = draw(player, 5), revoker = draw(player, 3 * player->size), revoking_step = draw(player, STEPS);
    for (int step = 0; step < STEPS; step++) {
        player->key = draw(player, 1 << 20);
        player->out = draw(player, 3) ? player->private_memory : player->heap_memory;
        player->in = (draw(player, 3) ? player->private_memory : player->heap_memory) + MOST;
        player->returned_count = 0;
        if (player->rank == revoker && step == revoking_step)
            MPIX_Comm_revoke(player->comm);
        int failed = kind < 2 ? exchange(player, step) : kind < 4 ? collect(player) : construct(player);
        for (int i = 0; i < player->returned_count; i++)
            player->in[i] = player->out[i] = POISON;
        if (failed)
            return 0;
    }
    return 1;
}

static int next_survivor(int step)
{
    int rank = world_rank;
    do
        rank = (rank + world_size + step) % world_size;
    while (victims[rank]);
    return rank;
}

/* Messages between survivors on another communicator are under way throughout each round. */
static void *play(void *subject)
{
    static const int side_counts[] = {20000, 2, 9000};
    struct player *player = subject;
    int *side_out = test_allocate(MOST * sizeof(int)), *side_in = test_allocate(MOST * sizeof(int));
    player->private_memory = test_allocate(2 * MOST * sizeof(int));
    MPI_Alloc_mem(2 * MOST * sizeof(int), MPI_INFO_NULL, &player->heap_memory);
    for (int round = 0;; round++) {
        MPI_Comm_rank(player->comm, &player->rank);
        MPI_Comm_size(player->comm, &player->size);
        CHECK(player->size >= world_size - victim_count, "a rank that was to survive is gone");
        if (victims[world_rank] && round == fatal_round && player->number == 0)
            die_within(DYING_MICROSECONDS);
        if (round >= least_rounds && player->size == world_size - victim_count)
            break;
        player->random =
            (uint64_t)number_from_environment("SEED") << 32 ^ (uint64_t)(round * MOST_THREADS + player->number);
        MPI_Request requests[LENGTH(side_counts)];
        int sends = victims[world_rank] ? 0 : LENGTH(side_counts), is_revoked;
        fill(side_out, side_counts[0], round, world_rank);
        for (int i = 0; i < sends; i++)
            MPI_Isend(side_out, side_counts[i], MPI_INT, next_survivor(1), 0, player->side, &requests[i]);

        int is_well = play_steps(player);
        MPIX_Comm_is_revoked(player->comm, &is_revoked);
        if (!all_agree(player, is_well && !is_revoked)) {
            MPI_Comm smaller;
            CHECK_ERROR(MPIX_Comm_shrink(player->comm, &smaller), MPI_SUCCESS);
            MPI_Comm_free(&player->comm);
            player->comm = smaller;
        }
        for (int i = 0; i < player->returned_count; i++)
            CHECK(player->in[i] == POISON, "word %d was written after its call had returned", i);

        for (int i = 0, count; i < sends; i++) {
            MPI_Status status;
            CHECK_ERROR(MPI_Recv(side_in, MOST, MPI_INT, next_survivor(-1), 0, player->side, &status), MPI_SUCCESS);
            MPI_Get_count(&status, MPI_INT, &count);
            CHECK_EQUAL(count, side_counts[i]);
            verify(side_in, count, round, next_survivor(-1));
        }
        CHECK_ERROR(MPI_Waitall(sends, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    }
    MPI_Free_mem(player->heap_memory);
    free(player->private_memory);
    free(side_in);
    free(side_out);
    return NULL;
}

int main(int count, char **arguments)
{
    static struct player players[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    CHECK(count == 3, "give the numbers of victims and of threads");
    victim_count = (int)strtol(arguments[1], NULL, 10);
    int thread_count = (int)strtol(arguments[2], NULL, 10);
    MPI_Init_thread(NULL, NULL, thread_count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    test_start();
    CHECK(victim_count < world_size && world_size <= MOST_RANKS && thread_count <= MOST_THREADS, "too many");
    return_errors();
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Allgather(&(int){is_victim(victim_count)}, 1, MPI_INT, victims, 1, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < thread_count; i++) {
        players[i].number = i;
        MPI_Comm_dup(MPI_COMM_WORLD, &players[i].comm);
        MPI_Comm_dup(MPI_COMM_WORLD, &players[i].side);
    }
    MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1});
    least_rounds = scaled(ALL_ROUNDS) / thread_count;
    for (int rank = 0; rank <= world_rank; rank++)
        fatal_round = random_below(2) && rank ? fatal_round : random_below(least_rounds); /* often several at once */
    for (int i = 1; i < thread_count; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, play, &players[i]), 0);
    play(&players[0]);
    for (int i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < thread_count; i++) {
        MPI_Comm_free(&players[i].comm);
        MPI_Comm_free(&players[i].side);
    }
    int status = test_finish();
    puts("ok");
    return status;
}
