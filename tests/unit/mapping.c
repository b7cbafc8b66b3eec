/* Ranks on hosts, against an oracle that places one rank at a time. */
#include "launcher/plan/mapping.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum { HOSTS = 5, RANKS = 40 };

/* The next rank goes where the earliest round has room; hosts that take turns first compare their turns in it. */
static int oracle(const struct host *hosts, int count, bool by_host, const int *dealt)
{
    int best = -1, least = 0;
    for (int i = 0; i < count; i++) {
        int load = hosts[i].used + dealt[i];
        if (!hosts[i].slots || load >= hosts[i].max_slots)
            continue;
        int turn = (int)min64(load % hosts[i].slots, dealt[i]);
        int cost = load / hosts[i].slots * RANKS + (by_host ? turn : 0);
        if (best < 0 || cost < least) {
            best = i;
            least = cost;
        }
    }
    return best;
}

static int draw(uint64_t *seed, int limit)
{
    return (int)(mix64(++*seed) % (uint64_t)limit);
}

static void counted_hosts_fill_in_rounds(void **state UNUSED)
{
    for (uint64_t trial = 0, seed = 0; trial < 5000; trial++) {
        struct host hosts[HOSTS], *items[HOSTS];
        int count = 1 + draw(&seed, HOSTS), ranks = 1 + draw(&seed, RANKS), host_of[RANKS], dealt[HOSTS] = {0};
        for (int i = 0; i < count; i++) {
            hosts[i] = (struct host){.slots = draw(&seed, 5), .counted = true};
            hosts[i].max_slots = hosts[i].slots + draw(&seed, 20);
            hosts[i].used = draw(&seed, 4);
            items[i] = &hosts[i];
        }
        struct mapping mapping = {.by_host = trial % 2};
        char *problem = mapping_place(&mapping, &(struct hosts){items, .count = count}, ranks, host_of);
        int rank = 0;
        for (int host; rank < ranks && (host = oracle(hosts, count, mapping.by_host, dealt)) >= 0; dealt[host]++)
            assert_int_equal(host_of[rank++], host);
        assert_int_equal(problem != NULL, rank < ranks);
        free(problem);
    }
}

static void other_hosts_get_even_blocks(void **state UNUSED)
{
    struct host host = {.slots = 1, .max_slots = RANKS}, *items[HOSTS] = {&host, &host, &host, &host, &host};
    for (int count = 1; count <= HOSTS; count++)
        for (int ranks = 1; ranks <= RANKS; ranks++) {
            int host_of[RANKS], rank = 0;
            assert_null(mapping_place(&(struct mapping){0}, &(struct hosts){items, .count = count}, ranks, host_of));
            for (int i = 0; i < count; i++)
                for (int share = ranks / count + (i < ranks % count); share > 0; share--)
                    assert_int_equal(host_of[rank++], i);
        }
}

/* The oracle writes out the slots of the lines, round after round, and crosses out those that cannot be had. */
static void lines_are_followed(void **state UNUSED)
{
    for (uint64_t trial = 0, seed = 0; trial < 5000; trial++) {
        struct host hosts[HOSTS], *items[HOSTS];
        struct host_slots lines[2 * HOSTS] = {{1, 1}};
        for (int i = 0; i < HOSTS; i++) {
            hosts[i] =
                (struct host){.slots = 1, .max_slots = 1 + draw(&seed, 20), .used = draw(&seed, 3), .here = i == 2};
            items[i] = &hosts[i];
        }
        int count = 2 + draw(&seed, 2 * HOSTS - 1), ranks = 1 + draw(&seed, RANKS), host_of[RANKS], load[HOSTS] = {0};
        for (int i = 1; i < count; i++)
            lines[i] = (struct host_slots){i > 1 ? draw(&seed, HOSTS) : 0, 1 + draw(&seed, 3)};
        struct mapping mapping = {
            .by_line = true, .is_sequential = trial & 1, .not_here = trial & 2, .within_slots = trial & 4};
        char *problem = mapping_place(&mapping, &(struct hosts){items, HOSTS, NULL, lines, count}, ranks, host_of);
        int rank = 0;
        for (int line = 0; line < count * (mapping.within_slots ? 1 : RANKS); line++)
            for (int slot = 0; slot < (mapping.is_sequential ? 1 : lines[line % count].count); slot++) {
                int host = lines[line % count].host;
                if (++load[host] > hosts[host].used && load[host] <= hosts[host].max_slots && rank < ranks &&
                    !(mapping.not_here && hosts[host].here))
                    assert_int_equal(host_of[rank++], host);
            }
        assert_int_equal(problem != NULL, rank < ranks);
        free(problem);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(counted_hosts_fill_in_rounds),
                                       cmocka_unit_test(other_hosts_get_even_blocks),
                                       cmocka_unit_test(lines_are_followed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
