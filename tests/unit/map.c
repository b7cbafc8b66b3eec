/* The compressed map of ranks to hosts, against the plain list that it was made from. */
#include "job/map.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { RANKS = 300, HOSTS = 7 };

/* Returns the number of stripes. */
static int check(const int *hosts, int size)
{
    struct rank_map map = map_compress(hosts, size);
    for (int host = 0; host < HOSTS; host++) {
        struct local_ranks locals = map_local_ranks(&map, host);
        int count = 0;
        for (int rank = 0; rank < size; rank++) {
            assert_int_equal(map_host_of(&map, rank), hosts[rank]);
            assert_int_equal(local_ranks_find(&locals, rank), hosts[rank] == host ? count++ : -1);
        }
        assert_int_equal(locals.count, count);
        free(locals.ranks);
    }
    free(map.stripes);
    return map.stripe_count;
}

static void any_placement_is_kept(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= 500; seed++) {
        int hosts[RANKS], size = 1 + (int)(mix64(seed) % RANKS), width = 1 + (int)(seed % 4);
        for (int rank = 0; rank < size; rank++) {
            uint64_t draw = mix64(seed << 32 | (uint64_t)rank);
            hosts[rank] = draw % (1 + seed % 20) ? rank / width % HOSTS : (int)(draw >> 32 & 0xffff) % HOSTS;
        }
        check(hosts, size);
    }
}

static void blocks_and_cycles_take_one_stripe(void **state UNUSED)
{
    for (int width = 1; width <= RANKS; width++) {
        int hosts[RANKS];
        for (int rank = 0; rank < RANKS; rank++)
            hosts[rank] = rank / width % HOSTS;
        assert_int_equal(check(hosts, RANKS), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_placement_is_kept),
                                       cmocka_unit_test(blocks_and_cycles_take_one_stripe)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
