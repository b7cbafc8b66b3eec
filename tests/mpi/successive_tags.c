/* A tag keeps concurrent calls apart. Calls that follow one another may all have the same, whatever their kinds, groups
 * and leaders, and however far some ranks run ahead.
 * ranks: 2 16
 */
#include "check.h"

static void check_comm(MPI_Comm *comm, int size)
{
    int sum = 0;
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, *comm);
    CHECK_EQUAL(sum, size);
    MPI_Comm_free(comm);
}

int main(void)
{
    enum { CALLS = 6 };
    test_start();
    uint64_t own_random = (uint64_t)world_rank;
    MPI_Group world, groups[2];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int round = 0; round < scaled(25); round++) {
        int cut = 1 + random_below(world_size - 1), side = world_rank >= cut, sizes[CALLS];
        int firsts[] = {0, cut}, counts[] = {cut, world_size - cut};
        MPI_Comm half, made[CALLS];
        for (int i = 0; i < 2; i++)
            MPI_Group_range_incl(world, 1, (int[][3]){{firsts[i], firsts[i] + counts[i] - 1, 1}}, &groups[i]);
        MPI_Comm_create(MPI_COMM_WORLD, groups[side], &half);
        for (int call = 0; call < CALLS; call++) {
            int kind = call < 2 ? 3 * call : random_below(4), leaders[2];
            for (int i = 0; i < 2; i++)
                leaders[i] = random_below(counts[i]);
            if (call == 0 && random_next(&own_random) % 4 == 0)
                sleep_microseconds(10000);
            sizes[call] = counts[kind < 2 ? side : !side];
            if (kind == 0)
                MPI_Comm_create_from_group(groups[side], "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made[call]);
            else if (kind == 1)
                MPI_Comm_create_group(MPI_COMM_WORLD, groups[side], 0, &made[call]);
            else if (kind == 2)
                MPI_Intercomm_create(half, leaders[side], MPI_COMM_WORLD, firsts[!side] + leaders[!side], 0,
                                     &made[call]);
            else
                MPI_Intercomm_create_from_groups(groups[side], leaders[side], groups[!side], leaders[!side], "tag",
                                                 MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made[call]);
        }
        for (int call = 0; call < CALLS; call++)
            check_comm(&made[call], sizes[call]);
        MPI_Comm_free(&half);
        MPI_Group_free(&groups[0]);
        MPI_Group_free(&groups[1]);
    }
    MPI_Group_free(&world);
    return test_finish();
}
