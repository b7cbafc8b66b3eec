/* external32: random nested types against bytes written by shifting, and the edges of each format.
 * ranks: 1
 * gpu: 1
 */
#include "../gpu/mirror.h"
#include "check.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <wchar.h>

enum { MOST_ELEMENTS = 1 << 15, GAP = 0xa5 };

/* Numbers whose external form is their low `external` bytes. A complex one has two parts. */
static const struct basic {
    MPI_Datatype type;
    int size, external, is_signed, parts;
} basics[] = {
    {MPI_CHAR, 1, 1, 0, 1},
    {MPI_C_BOOL, 1, 1, 0, 1},
    {MPI_WCHAR, sizeof(wchar_t), 2, 0, 1},
    {MPI_SHORT, 2, 2, 1, 1},
    {MPI_INT, 4, 4, 1, 1},
    {MPI_2INT, 4, 4, 1, 2},
    {MPI_LOGICAL, 4, 4, 1, 1},
    {MPI_LONG, sizeof(long), 4, 1, 1},
    {MPI_UNSIGNED_LONG, sizeof(long), 4, 0, 1},
    {MPI_AINT, sizeof(MPI_Aint), 8, 1, 1},
    {MPI_DOUBLE, 8, 8, 0, 1},
    {MPI_COMPLEX4, 2, 2, 0, 2},
    {MPI_C_FLOAT_COMPLEX, 4, 4, 0, 2},
    {MPI_DOUBLE_COMPLEX, 8, 8, 0, 2},
};

/* The type map of what is being built. */
static struct element {
    const struct basic *basic;
    MPI_Aint at;
} map[MOST_ELEMENTS];
static int length;

/* Turns the elements from `first` on into `count` copies, `stride` apart, moved by `shift`. */
static void repeat_map(int first, int count, MPI_Aint stride, MPI_Aint shift)
{
    int each = length - first;
    length = first + each * count;
    CHECK(length <= MOST_ELEMENTS, "%d elements", length);
    for (int i = each * count - 1; i >= 0; i--)
        map[first + i] =
            (struct element){map[first + i % each].basic, map[first + i % each].at + i / each * stride + shift};
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    return extent;
}

static MPI_Datatype random_type(int depth)
{
    MPI_Datatype type, parts[3];
    if (depth == 0) {
        const struct basic *basic = &basics[random_below(LENGTH(basics))];
        for (MPI_Aint part = 0; part < basic->parts; part++)
            map[length++] = (struct element){basic, part * basic->size};
        MPI_Type_dup(basic->type, &type);
        return type;
    }
    int count = 1 + random_below(3), lengths[3];
    MPI_Aint places[3], end = 0;
    for (int i = 0; i < count; i++) {
        int first = length;
        parts[i] = random_type(random_below(depth));
        lengths[i] = 1 + random_below(3);
        places[i] = end + (i ? random_below(3) : 0);
        repeat_map(first, lengths[i], extent_of(parts[i]), places[i]);
        end = places[i] + lengths[i] * extent_of(parts[i]);
    }
    MPI_Type_create_struct(count, lengths, places, parts, &type);
    for (int i = 0; i < count; i++)
        MPI_Type_free(&parts[i]);
    return type;
}

/* Gives each element a value that fits both sides, and returns the number of external bytes. */
static MPI_Aint fill(unsigned char *memory, unsigned char *external)
{
    MPI_Aint bytes = 0;
    for (const struct element *each = map; each < map + length; each++) {
        const struct basic *basic = each->basic;
        int unused = 64 - 8 * (basic->size < basic->external ? basic->size : basic->external);
        uint64_t bits = random_next(&random_state);
        bits = basic->is_signed ? (uint64_t)((int64_t)bits >> unused) : bits >> unused;
        memcpy(memory + each->at, &bits, basic->size);
        for (int byte = basic->external - 1; byte >= 0; byte--)
            external[bytes++] = (unsigned char)(bits >> 8 * byte);
    }
    return bytes;
}

static void test_random_type(void)
{
    length = 0;
    MPI_Datatype type = random_type(random_below(4));
    MPI_Type_commit(&type);
    int count = random_below(length < 20 && random_below(4) == 0 ? 1500 : 4);
    repeat_map(0, count, extent_of(type), 0);
    size_t span = count * extent_of(type), room = 8 * (size_t)length + 2;
    unsigned char *memory = memset(test_allocate(span), GAP, span), *back = memset(test_allocate(span), GAP, span);
    unsigned char *expected = test_allocate(room), *packed = test_allocate(room);
    MPI_Aint bytes = fill(memory, expected + 1), said, position = 1;
    MPI_Count wide_position = 1;

    MPI_Pack_external_size("external32", count, type, &said);
    CHECK_EQUAL(said, bytes);
    struct mirror from = mirror_any(memory, span), to = mirror_any(packed, room);
    MPI_Pack_external("external32", from.address, count, type, to.address, bytes + 1, &position);
    mirror_pull(to);
    CHECK(position == bytes + 1 && !memcmp(packed, expected, room), "%d elements", length);
    struct mirror again = mirror_any(back, span);
    MPI_Unpack_external_c("external32", to.address, bytes + 1, &wide_position, again.address, count, type);
    mirror_pull(again);
    CHECK(wide_position == bytes + 1 && !memcmp(back, memory, span), "%d elements", length);

    memset(back, GAP, span);
    mirror_push(again);
    MPI_Sendrecv(from.address, count, type, 0, 0, again.address, count, type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    mirror_close(again);
    CHECK(!memcmp(back, memory, span), "a message of %d elements differs", length);
    mirror_free(from), mirror_free(to);
    free(memory), free(back), free(expected), free(packed);
    MPI_Type_free(&type);
}

/* `high` is the first half of the quad. */
static void check_long_double(long double value, const uint64_t *high)
{
    unsigned char packed[16];
    long double back = 7;
    MPI_Pack_external("external32", &value, 1, MPI_LONG_DOUBLE, packed, sizeof packed, &(MPI_Aint){0});
    for (int i = 0; high && i < 16; i++)
        CHECK_EQUAL(packed[i], i < 8 ? *high >> (56 - 8 * i) & 0xff : 0);
#ifdef __SIZEOF_FLOAT128__
    __extension__ __float128 quad = value;
    unsigned char swapped[16];
    MPI_Pack_external("external32", &quad, 1, MPI_REAL16, swapped, sizeof swapped, &(MPI_Aint){0});
    CHECK(!memcmp(packed, swapped, sizeof packed), "%La", value);
#endif
    MPI_Unpack_external("external32", packed, sizeof packed, &(MPI_Aint){0}, &back, 1, MPI_LONG_DOUBLE);
    CHECK(isnan(value) ? isnan(back) : back == value && !signbit(back) == !signbit(value), "%La, not %La", back, value);
}

static void test_long_doubles(void)
{
    check_long_double(-1.5L, &(uint64_t){0xbfff800000000000});
    check_long_double(-0.0L, &(uint64_t){0x8000000000000000});
    check_long_double(INFINITY, &(uint64_t){0x7fff000000000000});
    check_long_double(NAN, &(uint64_t){0x7fff800000000000});
    const long double edges[] = {LDBL_MAX, LDBL_MIN, LDBL_MIN / 3, LDBL_TRUE_MIN, 1 + LDBL_EPSILON};
    for (int i = 0; i < LENGTH(edges); i++)
        check_long_double(edges[i], NULL);
    for (int round = 0; round < scaled(2000); round++)
        check_long_double(ldexpl((long double)(int64_t)random_next(&random_state) / 3,
                                 random_below(2 * LDBL_MAX_EXP + 200) - LDBL_MAX_EXP - 200),
                          NULL);
    long double pair[2] = {0.1L, -3}, back[2];
    char packed[32];
    MPI_Pack_external("external32", pair, 1, MPI_C_LONG_DOUBLE_COMPLEX, packed, 32, &(MPI_Aint){0});
    MPI_Unpack_external("external32", packed, 32, &(MPI_Aint){0}, back, 2, MPI_LONG_DOUBLE);
    CHECK(back[0] == pair[0] && back[1] == pair[1], "%Lg %Lg", back[0], back[1]);
}

static void test_errors(void)
{
    char packed[8] = {0};
    long values[2] = {1, INT32_MAX};
    MPI_Aint position = 0;
    return_errors();
    CHECK_ERROR(MPI_Pack_external("native", values, 1, MPI_LONG, packed, 8, &position), MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_ERROR(MPI_Pack_external("external32", values, 2, MPI_LONG, packed, 7, &position), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Unpack_external("external32", packed, 7, &position, values, 2, MPI_LONG), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Pack_external("external32", &(wchar_t){0x10000}, 1, MPI_WCHAR, packed, 8, &position),
                MPI_ERR_CONVERSION);
    if (sizeof(long) > 4) {
        values[1]++;
        CHECK_ERROR(MPI_Pack_external("external32", values, 2, MPI_LONG, packed, 8, &position), MPI_ERR_CONVERSION);
    }
    CHECK_EQUAL(position, 0);
}

int main(void)
{
    test_start();
    for (int round = 0; round < scaled(1000); round++)
        test_random_type();
    test_long_doubles();
    test_errors();
    return test_finish();
}
