/* MPI_Dims_create: a search over all factorizations, largest factor first, cut off where it cannot improve. */
#include "comm/topology.h"
#include "object/error.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_FACTORS = 31,   /* an int has at most 30 above 1, so further dimensions only add more ones */
    MOST_DIVISORS = 1600 /* the most that an int has, reached by 2,095,133,040 */
};

struct factor_search {
    int divisors[MOST_DIVISORS], divisor_count; /* ascending */
    int primes[MOST_FACTORS], prime_count;      /* ascending */
    int factors[MOST_FACTORS], best[MOST_FACTORS], count;
    int best_spread;
};

static int compare_ints(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

static void find_divisors(struct factor_search *search, int number)
{
    search->divisors[search->divisor_count++] = 1;
    for (int trial = 2; number > 1; trial++) {
        int prime = trial > number / trial ? number : trial;
        if (number % prime)
            continue;
        search->primes[search->prime_count++] = prime;
        for (int before = search->divisor_count; number % prime == 0; number /= prime)
            for (int i = 0; i < before; i++, search->divisor_count++)
                search->divisors[search->divisor_count] = search->divisors[search->divisor_count - before] * prime;
    }
    qsort(search->divisors, (size_t)search->divisor_count, sizeof(int), compare_ints);
}

static int largest_prime_in(const struct factor_search *search, int number)
{
    for (int i = search->prime_count - 1; i >= 0; i--)
        if (number % search->primes[i] == 0)
            return search->primes[i];
    return 1;
}

static bool power_exceeds(int64_t base, int exponent, int limit)
{
    int64_t power = 1;
    while (base > 1 && exponent-- > 0 && power <= limit)
        power *= base;
    return power > limit;
}

static bool has_larger_small_factors(const struct factor_search *search)
{
    int level = search->count - 1;
    while (level > 0 && search->factors[level] == search->best[level])
        level--;
    return search->factors[level] > search->best[level];
}

/* Splits `rest` into the factors from `level` on, none above `most`. */
static void split(struct factor_search *search, int level, int rest, int most)
{
    if (level == search->count) {
        int spread = search->factors[0] - search->factors[level - 1];
        if (spread < search->best_spread || (spread == search->best_spread && has_larger_small_factors(search))) {
            search->best_spread = spread;
            memcpy(search->best, search->factors, sizeof search->best);
        }
        return;
    }
    int left = search->count - level, least = largest_prime_in(search, rest);
    for (int i = 0; i < search->divisor_count && search->divisors[i] <= min64(most, rest); i++) {
        int factor = search->divisors[i];
        if (factor < least || rest % factor || !power_exceeds(factor, left, rest - 1))
            continue;
        search->factors[level] = factor;
        int64_t smallest_to_match = (int64_t)search->factors[0] - search->best_spread;
        if (power_exceeds(smallest_to_match, left - 1, rest / factor))
            return;
        split(search, level + 1, rest / factor, factor);
    }
}

int dims_create(int nodes, int dimensions, int *sizes)
{
    if (dimensions < 0)
        return fail(MPI_ERR_DIMS, "ndims is %d, but must be at least 0", dimensions);
    int rest = nodes, unset = 0;
    for (int i = 0; i < dimensions; i++) {
        if (sizes[i] < 0)
            return fail(MPI_ERR_DIMS, "dims[%d] is %d, but must be at least 0", i, sizes[i]);
        if (sizes[i] == 0)
            unset++;
        else if (rest % sizes[i])
            return fail(MPI_ERR_DIMS, "dims[%d] is %d, but the dimensions before it leave %d of nnodes = %d to divide",
                        i, sizes[i], rest, nodes);
        else
            rest /= sizes[i];
    }
    if (!unset && rest > 1)
        return fail(MPI_ERR_DIMS, "dims has no 0 to fill in, and its product is %d, but nnodes is %d", nodes / rest,
                    nodes);
    if (!unset)
        return MPI_SUCCESS;

    struct factor_search search = {.count = (int)min64(unset, MOST_FACTORS), .best_spread = INT_MAX};
    find_divisors(&search, rest);
    split(&search, 0, rest, rest);
    for (int i = 0, next = 0; i < dimensions; i++)
        if (sizes[i] == 0)
            sizes[i] = next < search.count ? search.best[next++] : 1;
    return MPI_SUCCESS;
}
