/* Reductions and accumulates of 16-bit floats round correctly, under each of their names.
 * ranks: 2
 * marks: portable
 */
#include "check.h"

#include <math.h>
#include <mpi-ext.h>
#include <stdbool.h>

enum { MOST = 3000, SIGN = 0x8000 };

static const struct format {
    MPI_Datatype type;
    int fraction_bits;
    bool is_complex;
} formats[] = {
    {MPI_REAL2, 10, false},
    {MPIX_C_FLOAT16, 10, false},
    {MPIX_SHORT_FLOAT, 10, false},
    {MPI_COMPLEX4, 10, true},
#if OMPI_HAVE_MPI_EXT_SHORTFLOAT
    {MPIX_C_SHORT_FLOAT_COMPLEX, 10, true},
    {MPIX_CXX_SHORT_FLOAT_COMPLEX, 10, true},
#endif
#ifdef MPIX_BFLOAT16
    {MPIX_BFLOAT16, 7, false},
#endif
};

static int fraction_bits, infinity;

/* Infinity's bits give the next power of two. */
static double magnitude_of(int bits)
{
    int exponent = bits >> fraction_bits, bias = (infinity >> fraction_bits) / 2, one = 1 << fraction_bits;
    return ldexp(bits % one + (exponent ? one : 0), (exponent ? exponent : 1) - bias - fraction_bits);
}

static double value_of(int bits)
{
    double magnitude = bits % SIGN > infinity ? NAN : bits % SIGN == infinity ? INFINITY : magnitude_of(bits % SIGN);
    return bits & SIGN ? -magnitude : magnitude;
}

/* Searches for the nearest number, and takes the even one of two. */
static double rounded(double exact)
{
    int below = 0;
    for (int step = SIGN / 2; step; step /= 2)
        if (below + step < infinity && magnitude_of(below + step) <= fabs(exact))
            below += step;
    double middle = (magnitude_of(below) + magnitude_of(below + 1)) / 2;
    int nearest = below + (fabs(exact) > middle || (fabs(exact) == middle && below % 2));
    return isnan(exact) ? exact : copysign(value_of(nearest), exact);
}

static double oracle(MPI_Op op, bool is_complex, const uint16_t *left, const uint16_t *right, int i)
{
    double a = value_of(left[i]), b = value_of(right[i]);
    if (op == MPI_PROD && is_complex) {
        double first = rounded(value_of(left[i & ~1]) * b);
        double second = rounded(value_of(left[i | 1]) * value_of(right[i ^ 1]));
        return rounded(i % 2 ? first + second : first - second);
    }
    if (op == MPI_SUM || op == MPI_PROD)
        return rounded(op == MPI_SUM ? a + b : a * b);
    return (op == MPI_MIN ? b < a : b > a) ? b : a;
}

/* Any bits; or a zero, a tiny or huge number, or one near 1. */
static uint16_t random_number(void)
{
    int near = (int[]){0, 0, infinity, infinity / 2}[random_below(4)];
    int magnitude = random_below(2) ? random_below(SIGN) : abs(near + 2 - random_below(2 << random_below(12)));
    return (uint16_t)(magnitude | random_below(2) * SIGN);
}

static void check_op(const struct format *format, MPI_Op op, int rank, MPI_Win window, uint16_t *target)
{
    static uint16_t inputs[2][MOST], reduced[MOST];
    int count = 1 + random_below(MOST / 2), numbers = count << format->is_complex;
    for (int i = 0; i < numbers; i++)
        inputs[0][i] = target[i] = random_number(), inputs[1][i] = random_number();
    MPI_Allreduce(inputs[rank], reduced, count, format->type, op, MPI_COMM_WORLD);
    MPI_Win_fence(0, window);
    MPI_Accumulate(inputs[1], count, format->type, !rank, 0, count, format->type, op, window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < numbers; i++) {
        double expected = oracle(op, format->is_complex, inputs[0], inputs[1], i), result = value_of(reduced[i]);
        CHECK(isnan(expected) ? isnan(result) : result == expected && !signbit(result) == !signbit(expected),
              "format %d: %#x and %#x give %a, not %a", (int)(format - formats), inputs[0][i], inputs[1][i], result,
              expected);
        CHECK_EQUAL(target[i], reduced[i]);
    }
}

int main(void)
{
    test_start();
    random_state = number_from_environment("SEED");
    int own_rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    CHECK(MPIX_CUDA_AWARE_SUPPORT || !MPIX_Query_cuda_support(), "the macro denies it");
    CHECK_EQUAL(MPIX_Query_rocm_support(), MPIX_ROCM_AWARE_SUPPORT);
    static uint16_t target[MOST];
    MPI_Win window;
    MPI_Win_create(target, sizeof target, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (const struct format *format = formats; format < formats + LENGTH(formats); format++) {
        fraction_bits = format->fraction_bits;
        infinity = SIGN - (1 << fraction_bits);
        const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
        for (int round = 0; round < scaled(12); round++)
            check_op(format, ops[round % (format->is_complex ? 2 : 4)], own_rank, window, target);
    }
    MPI_Win_free(&window);
    return test_finish();
}
