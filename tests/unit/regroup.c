/* The placement of a restarted job, on random former placements, sets and new hosts. */
#include "launcher/plan/regroup.h"

#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

enum { HOSTS = 5, RANKS = 16, TRIALS = 3000 };

static uint64_t seed;

static int draw(int limit)
{
    return (int)(mix64(++seed) % (uint64_t)limit);
}

struct trial {
    struct former_placement former;
    struct plan_host former_hosts[HOSTS];
    int was_on[RANKS], leaders[RANKS], host_of[RANKS], load[2 * HOSTS];
    struct hosts hosts;
};

static const char *const names[] = {"h0.invalid", "h1.invalid", "h2.invalid", "h3.invalid", "h4.invalid",
                                    "h5.invalid", "h6.invalid", "h7.invalid", "h8.invalid", "h9.invalid"};

static void draw_former(struct trial *trial, bool has_sets)
{
    int count = 1 + draw(HOSTS), size = count + draw(RANKS - count + 1);
    *trial = (struct trial){0};
    for (int rank = 0; rank < size; rank++) {
        int host = trial->was_on[rank] = rank < count ? rank : draw(count), other = draw(rank + 1);
        trial->former_hosts[host].name = names[host];
        trial->former_hosts[host].rank_count++;
        trial->leaders[rank] = has_sets && other < rank && trial->was_on[other] == host ? trial->leaders[other] : rank;
    }
    trial->former = (struct former_placement){map_compress(trial->was_on, size), trial->former_hosts, count,
                                              .leaders = trial->leaders};
}

static void add_host(struct trial *trial, int name, int slots)
{
    hosts_intern(&trial->hosts, &(struct host){(char *)names[name], .slots = slots ? slots : 1, .max_slots = RANKS_MAX,
                                               .counted = slots});
}

/* False if it is refused. Otherwise no set is parted. */
static bool place(struct trial *trial, struct mapping mapping)
{
    int size = trial->former.map.size;
    assert_null(mapping_place(&mapping, &trial->hosts, size, trial->host_of));
    char *problem = regroup(&trial->former, &trial->hosts, &mapping, mapping.by_host, trial->host_of);
    bool is_placed = !problem;
    free(problem);
    for (int rank = 0; is_placed && rank < size; rank++) {
        assert_in_range(trial->host_of[rank], 0, trial->hosts.count - 1);
        assert_int_equal(trial->host_of[rank], trial->host_of[trial->leaders[rank]]);
        trial->load[trial->host_of[rank]]++;
    }
    return is_placed;
}

static void clear(struct trial *trial)
{
    hosts_clear(&trial->hosts);
    hosts_clear(&trial->former.lost);
    free(trial->former.map.stripes);
}

static void slots_are_kept_and_only_sets_are_refused(void **state UNUSED)
{
    int refusals = 0;
    for (int i = 0; i < TRIALS; i++) {
        struct trial trial;
        bool has_sets = i % 2, has_counts = i % 5;
        draw_former(&trial, has_sets);
        int slots = 0, most = 0, size = trial.former.map.size;
        for (int host = draw(HOSTS), end = host + 1 + draw(HOSTS); host < end; host++) {
            int own = has_counts ? 1 + draw(RANKS / 2) : 0;
            add_host(&trial, host, own);
            slots += own;
            most = (int)max64(most, own);
        }
        if (!place(&trial, (struct mapping){.by_host = i % 3 == 0})) {
            assert_true(has_sets && slots >= size && most < size);
            refusals++;
        }
        for (int host = 0; slots >= size && host < trial.hosts.count; host++)
            assert_in_range(trial.load[host], 0, trial.hosts.items[host]->slots);
        clear(&trial);
    }
    assert_in_range(refusals, 1, TRIALS / 4);
}

static void hosts_of_the_same_sizes_keep_ranks_together(void **state UNUSED)
{
    for (int i = 0; i < TRIALS; i++) {
        struct trial trial;
        draw_former(&trial, true);
        int count = trial.former.host_count, turn = draw(count);
        for (int host = 0; host < count; host++)
            add_host(&trial, HOSTS + host, trial.former_hosts[(host + turn) % count].rank_count);
        assert_true(place(&trial, (struct mapping){0}));
        for (int rank = 0; rank < trial.former.map.size; rank++)
            assert_int_equal(trial.host_of[rank], trial.host_of[trial.was_on[rank]]);
        clear(&trial);
    }
}

static void only_the_ranks_of_a_lost_host_move(void **state UNUSED)
{
    for (int i = 0; i < TRIALS; i++) {
        struct trial trial;
        draw_former(&trial, true);
        regroup_list_hosts(&trial.former, &trial.hosts);
        int count = trial.former.host_count, lost = draw(count + 1);
        bool has_spare = i % 2;
        if (has_spare)
            add_host(&trial, HOSTS, RANKS);
        if (lost < count)
            hosts_intern(&trial.former.lost, trial.hosts.items[lost]);
        assert_true(place(&trial, (struct mapping){0}));
        for (int rank = 0; rank < trial.former.map.size; rank++)
            if (trial.was_on[rank] != lost || trial.hosts.count == 1)
                assert_int_equal(trial.host_of[rank], trial.was_on[rank]);
            else if (has_spare)
                assert_int_equal(trial.host_of[rank], count);
            else
                assert_int_not_equal(trial.host_of[rank], lost);
        clear(&trial);
    }
}

static void a_lost_hosts_sets_are_never_refused(void **state UNUSED)
{
    for (int i = 0; i < TRIALS; i++) {
        struct trial trial;
        draw_former(&trial, true);
        regroup_list_hosts(&trial.former, &trial.hosts);
        int lost = draw(trial.former.host_count);
        hosts_intern(&trial.former.lost, trial.hosts.items[lost]);
        for (int host = 0; host < HOSTS; host++)
            add_host(&trial, HOSTS + host, 1 + draw(2));
        assert_true(place(&trial, (struct mapping){0}));
        assert_int_equal(trial.load[lost], 0);
        clear(&trial);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(slots_are_kept_and_only_sets_are_refused),
                                       cmocka_unit_test(hosts_of_the_same_sizes_keep_ranks_together),
                                       cmocka_unit_test(only_the_ranks_of_a_lost_host_move),
                                       cmocka_unit_test(a_lost_hosts_sets_are_never_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
