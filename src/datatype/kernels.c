/* Generates a kernel for each op, operand and vector width.
 *
 * No result depends on which instructions the compiler picks. A CPU gives the sum of two NaNs the bits of whichever
 * comes first, so the formulas here choose for themselves: a NaN on the left wins, and so does the left operand of a
 * tie. That NaN is combined with itself: clang would make a copy quiet in only some kernels. */
#include "datatype/kernels.h"

#include <float.h>
#include <string.h>

/* clang-format off */
/* NOLINTBEGIN(misc-redundant-expression) */

#define KERNEL(name) static void name(void *out, const void *left, const void *right, size_t bytes)

/* The formulas. `pick` is one of the next two: a comparison gives 1 for scalars, but a mask for vectors. */
#define PICK_SCALAR(condition, yes, no) ((condition) ? (yes) : (no))
#define PICK_LANES(condition, yes, no) \
    (lanes)(((condition) & (__typeof__(condition))(yes)) | (~(condition) & (__typeof__(condition))(no)))

#define SUM(pick, a, b) ((a) + (b))
#define PROD(pick, a, b) (1U * (a) * (b)) /* unsigned, also after a promotion */
#define REAL_SUM(pick, a, b) ((a) + pick((a) != (a), a, b))
#define REAL_DIFFERENCE(pick, a, b) ((a) - pick((a) != (a), a, b))
#define REAL_PROD(pick, a, b) ((a) * pick((a) != (a), a, b))
#define MIN(pick, a, b) pick((b) < (a), b, a)
#define MAX(pick, a, b) pick((b) > (a), b, a)
#define LAND(pick, a, b) (((a) != 0) & ((b) != 0) & 1)
#define LOR(pick, a, b) ((((a) | (b)) != 0) & 1)
#define LXOR(pick, a, b) ((((a) != 0) ^ ((b) != 0)) & 1)
#define BAND(pick, a, b) ((a) & (b))
#define BOR(pick, a, b) ((a) | (b))
#define BXOR(pick, a, b) ((a) ^ (b))

/* The x87 format fills only ten bytes of a long double. The rest are cleared, so that equal results compare equal. */
#define SIGNIFICANT_BYTES(value) \
    _Generic(value, long double : LDBL_MANT_DIG == 64 ? 10 : sizeof(value), default : sizeof(value))
#define LOAD(value, base, at) memcpy(&(value), (const char *)(base) + (at), sizeof(value))
#define STORE(base, at, value) store((char *)(base) + (at), &(value), SIGNIFICANT_BYTES(value), sizeof(value))

static inline ALWAYS_INLINE void store(char *to, const void *value, size_t significant, size_t size)
{
    memcpy(to, value, significant);
    memset(to + significant, 0, size - significant);
}

#define LOOP(type, pick, formula)                            \
    for (; bytes - at >= sizeof(type); at += sizeof(type)) { \
        type a, b;                                           \
        LOAD(a, left, at);                                   \
        LOAD(b, right, at);                                  \
        a = (type)formula(pick, a, b);                       \
        STORE(out, at, a);                                   \
    }

#define SCALAR(name, type, formula)      \
    KERNEL(name)                         \
    {                                    \
        size_t at = 0;                   \
        LOOP(type, PICK_SCALAR, formula) \
    }

#define VECTOR_OF(width, name, type, formula)                   \
    KERNEL(name)                                                \
    {                                                           \
        typedef type lanes __attribute__((vector_size(width))); \
        size_t at = 0;                                          \
        LOOP(lanes, PICK_LANES, formula)                        \
        LOOP(type, PICK_SCALAR, formula)                        \
    }

#ifdef __x86_64__
#define VECTOR(name, type, formula)                    \
    VECTOR_OF(16, name, type, formula)                 \
    FOR_AVX2 VECTOR_OF(32, name##_avx2, type, formula) \
    FOR_AVX512 VECTOR_OF(64, name##_avx512, type, formula)
#define VECTOR_LEVELS(name) {name, name##_avx2, name##_avx512}
#elif defined(__arm__) /* whose vectors flush tiny numbers to zero */
#define VECTOR SCALAR
#define VECTOR_LEVELS(name) {name}
#else
#define VECTOR(name, type, formula) VECTOR_OF(16, name, type, formula)
#define VECTOR_LEVELS(name) {name}
#endif
#define SCALAR_LEVELS(name) {name}

/* Signed sums and products wrap, as unsigned ones do. */
#define INTEGER_KERNELS(stamp, bits, signed_type, unsigned_type) \
    stamp(sum_##bits, unsigned_type, SUM)                        \
    stamp(prod_##bits, unsigned_type, PROD)                      \
    stamp(min_I##bits, signed_type, MIN)                         \
    stamp(max_I##bits, signed_type, MAX)                         \
    stamp(min_U##bits, unsigned_type, MIN)                       \
    stamp(max_U##bits, unsigned_type, MAX)                       \
    stamp(land_##bits, unsigned_type, LAND)                      \
    stamp(lor_##bits, unsigned_type, LOR)                        \
    stamp(lxor_##bits, unsigned_type, LXOR)

#define REAL_KERNELS(stamp, name, type)                                               \
    stamp(sum_##name, type, REAL_SUM)                                                 \
    stamp(prod_##name, type, REAL_PROD)                                               \
    stamp(min_##name, type, MIN)                                                      \
    stamp(max_##name, type, MAX)                                                      \
    KERNEL(complex_prod_##name)                                                       \
    {                                                                                 \
        for (size_t at = 0; bytes - at >= 2 * sizeof(type); at += 2 * sizeof(type)) { \
            type a[2], b[2], terms[2][2];                                             \
            LOAD(a, left, at);                                                        \
            LOAD(b, right, at);                                                       \
            for (int i = 0; i < 4; i++)                                               \
                terms[i / 2][i % 2] = REAL_PROD(PICK_SCALAR, a[i / 2], b[i % 2]);     \
            type real = REAL_DIFFERENCE(PICK_SCALAR, terms[0][0], terms[1][1]);       \
            type imaginary = REAL_SUM(PICK_SCALAR, terms[0][1], terms[1][0]);         \
            STORE(out, at, real);                                                     \
            STORE(out, at + sizeof(type), imaginary);                                 \
        }                                                                             \
    }

/* 16-bit floats are computed as floats, which are wide enough that rounding twice gives the correct result. These
 * convert `lanes` of bits. Adding to a suitable float shifts and rounds a subnormal number. */
#define AS_FLOAT(bits, operator, number) (lanes)((floats)(bits) operator (number))
#define ROUNDED(bits, shift) (((bits) + (1U << ((shift) - 1)) - 1 + ((bits) >> (shift) & 1)) >> (shift))
#define WIDEN_BFLOAT(bits) ((bits) << 16)
#define NARROW_BFLOAT(bits) ROUNDED(bits, 16)
#define WIDEN_HALF(bits) (((bits) & 0x8000) << 16 | WIDEN_MAGNITUDE(((bits) & 0x7fff) << 13))
#define NARROW_HALF(bits) (((bits) >> 16 & 0x8000) | NARROW_MAGNITUDE((bits) & 0x7fffffff))
#define BELOW(bits, exponent) ((signed_lanes)(bits) < (exponent) << 23)
#define WIDEN_MAGNITUDE(bits)                                                \
    PICK_LANES(BELOW(bits, 1), AS_FLOAT((bits) + (113 << 23), -, 0x1p-14F), \
               PICK_LANES(BELOW(bits, 31), (bits) + (112 << 23), (bits) + (224 << 23)))
#define NARROW_MAGNITUDE(bits)                                            \
    PICK_LANES(BELOW(bits, 113), AS_FLOAT(bits, +, 0.5F) - (126 << 23),   \
               PICK_LANES(BELOW(bits, 143), ROUNDED(bits, 13) - (112 << 10), \
                          0x7c00 | ((bits) >> 13 & 0x3ff & ~(lanes)BELOW(bits, 255))))

#define SHORT_FLOATS_OF(width, name, format, formula)                                 \
    KERNEL(name)                                                                      \
    {                                                                                 \
        typedef uint16_t shorts __attribute__((vector_size((width) / 2)));            \
        typedef uint32_t lanes __attribute__((vector_size(width)));                   \
        typedef int32_t signed_lanes __attribute__((vector_size(width), unused));     \
        typedef float floats __attribute__((vector_size(width)));                     \
        for (size_t at = 0; at < bytes; at += sizeof(shorts)) {                       \
            shorts a = {0}, b = {0};                                                  \
            copy_shorts(&a, (const char *)left + at, bytes - at, sizeof a);           \
            copy_shorts(&b, (const char *)right + at, bytes - at, sizeof b);          \
            floats x = (floats)WIDEN_##format(__builtin_convertvector(a, lanes));     \
            floats y = (floats)WIDEN_##format(__builtin_convertvector(b, lanes));     \
            lanes result = (lanes)formula(PICK_FLOATS, x, y);                         \
            a = __builtin_convertvector(NARROW_##format(result), shorts);             \
            copy_shorts((char *)out + at, &a, bytes - at, sizeof a);                  \
        }                                                                             \
    }
#define PICK_FLOATS(condition, yes, no) (floats)PICK_LANES(condition, yes, no)

static inline ALWAYS_INLINE void copy_shorts(void *to, const void *from, size_t left, size_t size)
{
    if (left >= size)
        memcpy(to, from, size);
    else
        memcpy(to, from, left & ~(size_t)1);
}

#ifdef __x86_64__
#define SHORT_FLOATS(name, format, formula) \
    SHORT_FLOATS_OF(16, name, format, formula) FOR_AVX2 SHORT_FLOATS_OF(32, name##_avx2, format, formula)
#define SHORT_FLOAT_LEVELS(name) {name, name##_avx2, name##_avx2}
#elif defined(__arm__)
#define SHORT_FLOATS(name, format, formula) SHORT_FLOATS_OF(4, name, format, formula)
#define SHORT_FLOAT_LEVELS(name) {name}
#else
#define SHORT_FLOATS(name, format, formula) SHORT_FLOATS_OF(16, name, format, formula)
#define SHORT_FLOAT_LEVELS(name) {name}
#endif

#define SHORT_FLOAT_KERNELS(format)                 \
    SHORT_FLOATS(sum_##format, format, REAL_SUM)    \
    SHORT_FLOATS(prod_##format, format, REAL_PROD)  \
    SHORT_FLOATS(min_##format, format, MIN)         \
    SHORT_FLOATS(max_##format, format, MAX)

/* A packed pair has no padding. */
#define LOCATION(name, value_type, index_type, beats)                      \
    KERNEL(name)                                                           \
    {                                                                      \
        const size_t pair_bytes = sizeof(value_type) + sizeof(index_type); \
        for (size_t at = 0; bytes - at >= pair_bytes; at += pair_bytes) {  \
            value_type a, b;                                               \
            index_type i, j;                                               \
            LOAD(a, left, at);                                             \
            LOAD(b, right, at);                                            \
            LOAD(i, left, at + sizeof a);                                  \
            LOAD(j, right, at + sizeof b);                                 \
            if (b beats a || (b == a && j < i))                            \
                a = b, i = j;                                              \
            STORE(out, at, a);                                             \
            STORE(out, at + sizeof a, i);                                  \
        }                                                                  \
    }

#define PAIR_KERNELS(name, value_type, index_type)     \
    LOCATION(minloc_##name, value_type, index_type, <) \
    LOCATION(maxloc_##name, value_type, index_type, >)

#define LOGICAL_ROW(levels, bits) \
    [OP_LAND] = levels(land_##bits), [OP_LOR] = levels(lor_##bits), [OP_LXOR] = levels(lxor_##bits)
#define BITWISE_ROW [OP_BAND] = VECTOR_LEVELS(band), [OP_BOR] = VECTOR_LEVELS(bor), [OP_BXOR] = VECTOR_LEVELS(bxor)
#define NUMBER_ROW(levels, name, ordered)                                                             \
    [OP_SUM] = levels(sum_##name), [OP_PROD] = levels(prod_##name), [OP_MIN] = levels(min_##ordered), \
    [OP_MAX] = levels(max_##ordered)
#define INTEGER_ROWS(levels, bits)                                                                   \
    [OPERAND_I##bits] = {NUMBER_ROW(levels, bits, I##bits), LOGICAL_ROW(levels, bits), BITWISE_ROW}, \
    [OPERAND_U##bits] = {NUMBER_ROW(levels, bits, U##bits), LOGICAL_ROW(levels, bits), BITWISE_ROW}, \
    [OPERAND_LOGICAL##bits] = {LOGICAL_ROW(levels, bits)}
#define REAL_ROWS(levels, name)                          \
    [OPERAND_##name] = {NUMBER_ROW(levels, name, name)}, \
    [OPERAND_##name##_COMPLEX] = {[OP_SUM] = levels(sum_##name), [OP_PROD] = {complex_prod_##name}}
#define PAIR_ROW(name) [OPERAND_##name] = {[OP_MINLOC] = {minloc_##name}, [OP_MAXLOC] = {maxloc_##name}}

#if LDBL_MANT_DIG == 113
#define QUAD_TYPE long double
#elif defined(__SIZEOF_FLOAT128__)
#define QUAD_TYPE __float128
#endif

VECTOR(band, uint8_t, BAND)
VECTOR(bor, uint8_t, BOR)
VECTOR(bxor, uint8_t, BXOR)
INTEGER_KERNELS(VECTOR, 8, int8_t, uint8_t)
INTEGER_KERNELS(VECTOR, 16, int16_t, uint16_t)
INTEGER_KERNELS(VECTOR, 32, int32_t, uint32_t)
INTEGER_KERNELS(VECTOR, 64, int64_t, uint64_t)
REAL_KERNELS(VECTOR, FLOAT, float)
REAL_KERNELS(VECTOR, DOUBLE, double)
REAL_KERNELS(SCALAR, LONG_DOUBLE, long double)
#ifdef __SIZEOF_INT128__
INTEGER_KERNELS(SCALAR, 128, __int128_t, __uint128_t)
#endif
SHORT_FLOAT_KERNELS(HALF)
SHORT_FLOAT_KERNELS(BFLOAT)
#ifdef QUAD_TYPE
REAL_KERNELS(SCALAR, QUAD, QUAD_TYPE)
#endif
PAIR_KERNELS(SHORT_INT, short, int)
PAIR_KERNELS(INT_INT, int, int)
PAIR_KERNELS(LONG_INT, long, int)
PAIR_KERNELS(FLOAT_INT, float, int)
PAIR_KERNELS(DOUBLE_INT, double, int)
PAIR_KERNELS(LONG_DOUBLE_INT, long double, int)
PAIR_KERNELS(FLOAT_FLOAT, float, float)
PAIR_KERNELS(DOUBLE_DOUBLE, double, double)

KERNEL(complex_prod_HALF)
{
    for (size_t at = 0; bytes - at >= 2 * sizeof(uint16_t); at += 2 * sizeof(uint16_t)) {
        uint16_t a[2], b[2], terms[4];
        LOAD(a, left, at);
        LOAD(b, right, at);
        prod_HALF(terms, (uint16_t[]){a[0], a[0], a[1] ^ 0x8000, a[1]}, (uint16_t[]){b[0], b[1], b[1], b[0]}, sizeof terms);
        sum_HALF((char *)out + at, terms, terms + 2, sizeof a);
    }
}

static reduction_kernel *const kernels[OPERANDS][OP_REPLACE][CPU_LEVELS] = {
    [OPERAND_BYTE] = {BITWISE_ROW},
    INTEGER_ROWS(VECTOR_LEVELS, 8),
    INTEGER_ROWS(VECTOR_LEVELS, 16),
    INTEGER_ROWS(VECTOR_LEVELS, 32),
    INTEGER_ROWS(VECTOR_LEVELS, 64),
    REAL_ROWS(VECTOR_LEVELS, FLOAT),
    REAL_ROWS(VECTOR_LEVELS, DOUBLE),
    REAL_ROWS(SCALAR_LEVELS, LONG_DOUBLE),
#ifdef __SIZEOF_INT128__
    INTEGER_ROWS(SCALAR_LEVELS, 128),
#endif
    REAL_ROWS(SHORT_FLOAT_LEVELS, HALF),
    [OPERAND_BFLOAT] = {NUMBER_ROW(SHORT_FLOAT_LEVELS, BFLOAT, BFLOAT)},
#ifdef QUAD_TYPE
    REAL_ROWS(SCALAR_LEVELS, QUAD),
#endif
    PAIR_ROW(SHORT_INT), PAIR_ROW(INT_INT), PAIR_ROW(LONG_INT), PAIR_ROW(FLOAT_INT), PAIR_ROW(DOUBLE_INT),
    PAIR_ROW(LONG_DOUBLE_INT), PAIR_ROW(FLOAT_FLOAT), PAIR_ROW(DOUBLE_DOUBLE),
};
/* clang-format on */

/* NOLINTEND(misc-redundant-expression) */

KERNEL(take_right)
{
    (void)left;
    memmove(out, right, bytes);
}

KERNEL(take_left)
{
    (void)right;
    memmove(out, left, bytes);
}

reduction_kernel *kernel_for(enum op_code code, enum operand operand, enum cpu_level level)
{
    if (code >= OP_REPLACE)
        return code == OP_REPLACE ? take_right : take_left;
    reduction_kernel *const *levels = kernels[operand][code];
    return levels[level] ? levels[level] : levels[CPU_BASELINE];
}
