/* Partitioned sends and receives with unlike partitions and types, marked ready in any order, over several rounds.
 * ranks: 1 2 3
 * gpu: 2
 */
#include "../gpu/mirror.h"
#include "check.h"

enum { PAIRS = 3, UNIT = 60, MOST = UNIT * 1000 };

struct pair {
    MPI_Request send, receive;
    int total, send_partitions, receive_partitions;
    int out[MOST], in[2 * MOST];
    struct mirror from, to;
};

static struct pair pairs[PAIRS];
static int next, previous;

static int value(int rank, int pair, int round, int index)
{
    return ((index * 7 + round) * PAIRS + pair) * world_size + rank;
}

/* All pairs have one tag, so only the order of their making tells them apart. The receiver takes every other int, and
 * three at a time, so that the sender's partitions can end inside its elements. */
static void make(struct pair *pair)
{
    static const int divisors[] = {1, 2, 4, 5, 10, 20}, units[] = {1, 7, 1000};
    MPI_Datatype triple, spaced;
    MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
    MPI_Type_create_resized(triple, 0, 6 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    pair->total = UNIT * units[random_below(LENGTH(units))];
    pair->send_partitions = divisors[random_below(LENGTH(divisors))] * (random_below(2) ? 3 : 1);
    pair->receive_partitions = divisors[random_below(LENGTH(divisors))];
    pair->from = mirror_any(pair->out, pair->total * sizeof(int));
    pair->to = mirror_any(pair->in, 2 * sizeof(int) * pair->total);
    MPI_Psend_init(pair->from.address, pair->send_partitions, pair->total / pair->send_partitions, MPI_INT, next, 5,
                   MPI_COMM_WORLD, MPI_INFO_NULL, &pair->send);
    MPI_Precv_init(pair->to.address, pair->receive_partitions, pair->total / pair->receive_partitions / 3, spaced,
                   previous, 5, MPI_COMM_WORLD, MPI_INFO_NULL, &pair->receive);
    MPI_Type_free(&triple);
    MPI_Type_free(&spaced);
}

static void run(int number, int round)
{
    struct pair *pair = &pairs[number];
    int flag, each = pair->total / pair->send_partitions, first = random_below(pair->send_partitions);
    MPI_Start(&pair->receive);
    MPI_Start(&pair->send);
    MPI_Parrived(pair->receive, 0, &flag);
    CHECK(!flag, "a partition has arrived before any was ready");
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < pair->send_partitions; i++) {
        int partition = (first + i) % pair->send_partitions;
        for (int at = partition * each; at < (partition + 1) * each; at++)
            pair->out[at] = value(world_rank, number, round, at);
        mirror_push_part(pair->from, &pair->out[(ptrdiff_t)partition * each], each * sizeof(int));
        if (i % 2)
            MPI_Pready(partition, pair->send);
        else
            MPI_Pready_list(1, &partition, pair->send);
    }
    each = pair->total / pair->receive_partitions;
    for (int partition = pair->receive_partitions - 1; partition >= 0; partition--) {
        for (flag = 0; !flag;)
            MPI_Parrived(pair->receive, partition, &flag);
        mirror_pull_part(pair->to, &pair->in[2 * (ptrdiff_t)partition * each], 2 * sizeof(int) * each);
        for (int at = partition * each; at < (partition + 1) * each; at++)
            CHECK_EQUAL(pair->in[2 * (ptrdiff_t)at], value(previous, number, round, at));
    }
    MPI_Status status;
    MPI_Wait(&pair->send, MPI_STATUS_IGNORE);
    MPI_Wait(&pair->receive, &status);
    MPI_Get_count(&status, MPI_INT, &each);
    CHECK(each == pair->total && status.MPI_SOURCE == previous && status.MPI_TAG == 5, "the status is wrong");
}

static void misuse(void)
{
    int out[4] = {1, 2, 3, 4}, in[4] = {0};
    MPI_Request send, receive;
    return_errors();
    CHECK_ERROR(MPI_Psend_init(out, 0, 1, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &send), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Precv_init(in, 0, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receive), MPI_ERR_ARG);
    MPI_Psend_init(out, 4, 1, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 3, 1, MPI_INT, previous, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receive);
    CHECK_ERROR(MPI_Pready(0, send), MPI_ERR_REQUEST);
    MPI_Start(&send);
    MPI_Start(&receive);
    CHECK_ERROR(MPI_Pready(0, receive), MPI_ERR_REQUEST);
    CHECK_ERROR(MPI_Pready(4, send), MPI_ERR_ARG);
    MPI_Pready_range(0, 2, send);
    CHECK_ERROR(MPI_Pready(1, send), MPI_ERR_ARG);
    MPI_Pready(3, send);
    CHECK_ERROR(MPI_Wait(&receive, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(in[2] == 3 && in[3] == 0, "the buffer ends with %d %d", in[2], in[3]);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
}

int main(void)
{
    test_start();
    next = (world_rank + 1) % world_size;
    previous = (world_rank + world_size - 1) % world_size;
    for (int lap = 0; lap < scaled(10); lap++) {
        for (int i = 0; i < PAIRS; i++)
            make(&pairs[i]);
        for (int round = 0; round < 6; round++)
            run(random_below(PAIRS), round);
        for (int i = 0; i < PAIRS; i++) {
            MPI_Request_free(&pairs[i].send);
            MPI_Request_free(&pairs[i].receive);
            mirror_free(pairs[i].from);
            mirror_free(pairs[i].to);
        }
    }
    misuse();
    return test_finish();
}
