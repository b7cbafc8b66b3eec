/* Which host each rank of a job is on. */
#include "job/map.h"

#include "base/memory.h"

static int stripe_host_of(const struct stripe *stripe, int rank)
{
    return stripe->first_host + (rank - stripe->first_rank) / stripe->width % stripe->hosts;
}

/* Makes the stripe that starts at `first`, and returns where it ends. */
static int longest_stripe(const int *hosts, int size, int first, struct stripe *stripe)
{
    int rank = first + 1;
    while (rank < size && hosts[rank] == hosts[first])
        rank++;
    *stripe = (struct stripe){first, hosts[first], 1, rank - first};
    while (rank < size && hosts[rank] == hosts[first] + (rank - first) / stripe->width)
        rank++;
    stripe->hosts += (rank - 1 - first) / stripe->width;
    while (rank < size && hosts[rank] == stripe_host_of(stripe, rank))
        rank++;
    return rank;
}

struct rank_map map_compress(const int *hosts, int size)
{
    struct rank_map map = {.size = size};
    struct stripe counted;
    for (int rank = 0; rank < size; map.stripe_count++)
        rank = longest_stripe(hosts, size, rank, &counted);
    map.stripes = allocate((size_t)map.stripe_count, sizeof *map.stripes);
    for (int i = 0, rank = 0; rank < size; i++)
        rank = longest_stripe(hosts, size, rank, &map.stripes[i]);
    return map;
}

bool map_is_sound(const struct rank_map *map, int host_count)
{
    if (map->size > RANKS_MAX || host_count < 1 || host_count > map->size || map->stripe_count < 1)
        return false;
    for (int i = 0; i < map->stripe_count; i++) {
        const struct stripe *stripe = &map->stripes[i];
        bool follows = i ? stripe->first_rank > stripe[-1].first_rank : stripe->first_rank == 0;
        if (!follows || stripe->first_rank >= map->size || stripe->width < 1 || stripe->hosts < 1 ||
            stripe->first_host < 0 || stripe->first_host > host_count - stripe->hosts)
            return false;
    }
    return true;
}

int map_host_of(const struct rank_map *map, int rank)
{
    int low = 0, high = map->stripe_count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (map->stripes[middle].first_rank <= rank)
            low = middle;
        else
            high = middle;
    }
    return stripe_host_of(&map->stripes[low], rank);
}

/* Counts them, and stores them if there is a place. */
static int list_local_ranks(const struct rank_map *map, int host, int *ranks)
{
    int count = 0;
    for (int i = 0; i < map->stripe_count; i++) {
        const struct stripe *stripe = &map->stripes[i];
        int64_t end = i + 1 < map->stripe_count ? stripe[1].first_rank : map->size, width = stripe->width;
        int place = host - stripe->first_host;
        if (place < 0 || place >= stripe->hosts)
            continue;
        for (int64_t turn = stripe->first_rank + place * width; turn < end; turn += stripe->hosts * width)
            for (int64_t rank = turn; rank < turn + width && rank < end; rank++, count++)
                if (ranks)
                    ranks[count] = (int)rank;
    }
    return count;
}

struct local_ranks map_local_ranks(const struct rank_map *map, int host)
{
    int *ranks = allocate((size_t)list_local_ranks(map, host, NULL), sizeof *ranks);
    return (struct local_ranks){ranks, list_local_ranks(map, host, ranks)};
}

static int compare_ranks(const void *left, const void *right)
{
    return (*(const int *)left > *(const int *)right) - (*(const int *)left < *(const int *)right);
}

int local_ranks_find(const struct local_ranks *locals, int rank)
{
    const int *found = bsearch(&rank, locals->ranks, (size_t)locals->count, sizeof rank, compare_ranks);
    return found ? (int)(found - locals->ranks) : -1;
}
