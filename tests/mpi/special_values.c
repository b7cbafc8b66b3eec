/* No constant that stands in for a number, an address or a handle is also one that a program may rightly pass or get.
 * ranks: 2 */
#include "check.h"

/* More objects of a kind than any ABI has predefined values below 2^12. */
enum { MANY = 5000 };

#define CHECK_DISTINCT(...) check_distinct(#__VA_ARGS__, (int64_t[]){__VA_ARGS__}, LENGTH(((int64_t[]){__VA_ARGS__})))
#define CHECK_NEGATIVE(...) check_negative(#__VA_ARGS__, (int64_t[]){__VA_ARGS__}, LENGTH(((int64_t[]){__VA_ARGS__})))
#define CHECK_FLAGS(...) check_flags(#__VA_ARGS__, (int64_t[]){__VA_ARGS__}, LENGTH(((int64_t[]){__VA_ARGS__})))

static void check_distinct(const char *names, const int64_t *values, int count)
{
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i; j++)
            CHECK(values[i] != values[j], "numbers %d and %d of %s are equal", j, i, names);
}

static void check_negative(const char *names, const int64_t *values, int count)
{
    for (int i = 0; i < count; i++)
        CHECK(values[i] < 0, "number %d of %s is an ordinary value", i, names);
    check_distinct(names, values, count);
}

static void check_flags(const char *names, const int64_t *values, int count)
{
    for (int64_t i = 0, all = 0; i < count; all |= values[i++])
        CHECK(values[i] > 0 && !(values[i] & all), "number %d of %s shares a bit", (int)i, names);
}

static void constants(void)
{
    CHECK_NEGATIVE(MPI_ANY_SOURCE, MPI_PROC_NULL, MPI_ROOT, MPI_UNDEFINED); /* also a colour, count and index */
    CHECK_NEGATIVE(MPI_ANY_TAG);
    CHECK_NEGATIVE(MPI_DISTRIBUTE_DFLT_DARG);
    CHECK_NEGATIVE(MPI_DISPLACEMENT_CURRENT);
    CHECK_DISTINCT(MPI_UNDEFINED, MPI_COMM_TYPE_SHARED, MPI_COMM_TYPE_HW_UNGUIDED, MPI_COMM_TYPE_HW_GUIDED,
                   MPI_COMM_TYPE_RESOURCE_GUIDED);
    CHECK_DISTINCT(MPI_UNDEFINED, MPI_CART, MPI_GRAPH, MPI_DIST_GRAPH);
    CHECK_DISTINCT(MPI_ORDER_C, MPI_ORDER_FORTRAN);
    CHECK_DISTINCT(MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC);
    CHECK_DISTINCT(MPI_SEEK_SET, MPI_SEEK_CUR, MPI_SEEK_END);
    CHECK_FLAGS(MPI_MODE_APPEND, MPI_MODE_CREATE, MPI_MODE_DELETE_ON_CLOSE, MPI_MODE_EXCL, MPI_MODE_RDONLY,
                MPI_MODE_RDWR, MPI_MODE_SEQUENTIAL, MPI_MODE_UNIQUE_OPEN, MPI_MODE_WRONLY);
    CHECK_FLAGS(MPI_MODE_NOCHECK, MPI_MODE_NOPRECEDE, MPI_MODE_NOPUT, MPI_MODE_NOSTORE, MPI_MODE_NOSUCCEED);
    CHECK_DISTINCT((intptr_t)MPI_BOTTOM, (intptr_t)MPI_IN_PLACE, (intptr_t)MPI_BUFFER_AUTOMATIC);
    CHECK_DISTINCT(0, (intptr_t)MPI_UNWEIGHTED, (intptr_t)MPI_WEIGHTS_EMPTY);
    const void *addresses[] = {MPI_IN_PLACE,        MPI_BUFFER_AUTOMATIC, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE,
                               MPI_ERRCODES_IGNORE, MPI_ARGV_NULL,        MPI_ARGVS_NULL};
    for (int i = 0; i < LENGTH(addresses); i++)
        CHECK(labs((intptr_t)addresses[i]) < 4096, "address %d could be a variable's", i);
}

/* Where any integer is allowed, a constant's value has no special meaning. */
static void ordinary_where_all_are(int value)
{
    MPI_Comm comm;
    int rank, from, to;
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank ? value : value + 1, &comm);
    MPI_Comm_rank(comm, &rank);
    CHECK_EQUAL(rank, 1 - world_rank);
    MPI_Comm_free(&comm);

    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){2}, (int[]){1}, 0, &comm);
    MPI_Cart_shift(comm, 0, value, &from, &to);
    MPI_Cart_rank(comm, &value, &rank);
    CHECK(to == abs(world_rank + value) % 2 && from == to && rank == abs(value) % 2, "with %d", value);
    MPI_Comm_free(&comm);

    MPI_Datatype type;
    MPI_Aint lb, extent;
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){value}, MPI_BYTE, &type);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK_EQUAL(lb, value);
    MPI_Type_free(&type);
}

static void tags_and_colours(void)
{
    int *tag_ub, found, got;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag_ub, &found);
    const int values[] = {0, 1, 19, -MPI_UNDEFINED, 65536 + MPI_UNDEFINED, 65535, *tag_ub - 1, *tag_ub};
    for (int i = 0; i < LENGTH(values); i++)
        MPI_Send(&i, 1, MPI_INT, world_rank, values[i], MPI_COMM_WORLD);
    for (int i = LENGTH(values) - 1; i >= 0; i--) {
        MPI_Status status;
        MPI_Comm comm;
        MPI_Recv(&got, 1, MPI_INT, world_rank, values[i], MPI_COMM_WORLD, &status);
        CHECK(got == i && status.MPI_TAG == values[i], "the tag %d matches another", values[i]);
        MPI_Comm_split(MPI_COMM_WORLD, values[i], 0, &comm);
        CHECK(comm != MPI_COMM_NULL, "the colour %d is taken for none", values[i]);
        MPI_Comm_free(&comm);
    }
}

static void keyvals(void)
{
    static int keys[MANY];
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        CHECK_DISTINCT(keys[i], MPI_KEYVAL_INVALID, MPI_TAG_UB, MPI_IO, MPI_HOST, MPI_WTIME_IS_GLOBAL, MPI_APPNUM,
                       MPI_LASTUSEDCODE, MPI_UNIVERSE_SIZE, MPI_WIN_BASE, MPI_WIN_DISP_UNIT, MPI_WIN_SIZE,
                       MPI_WIN_CREATE_FLAVOR, MPI_WIN_MODEL);
    }
    for (int i = 0; i < MANY; i++)
        MPI_Comm_free_keyval(&keys[i]);
}

/* Every code up to the last predefined one keeps its class, whatever the program adds. */
static void error_codes(void)
{
    const int highest[] = {
        MPI_ERR_ABI,          MPI_ERR_ERRHANDLER,      MPI_ERR_SESSION,         MPI_ERR_VALUE_TOO_LARGE,
        MPI_ERR_PROC_ABORTED, MPI_T_ERR_NOT_SUPPORTED, MPI_T_ERR_PVAR_NO_ATOMIC};
    for (int i = 0; i < MANY; i++) {
        int added, code;
        MPI_Add_error_class(&added);
        MPI_Add_error_code(added, &code);
        CHECK(added > MPI_ERR_LASTCODE && code > added, "%d and %d", added, code);
        CHECK_EQUAL(class_of_error(code), added);
    }
    for (int i = 0; i < LENGTH(highest); i++)
        CHECK(highest[i] <= MPI_ERR_LASTCODE && class_of_error(highest[i]) == highest[i], "for %d", highest[i]);
}

/* The integer of a new handle leads back to it, so it is no predefined handle's. */
static void handles(void)
{
    static MPI_Datatype types[MANY];
    static MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++) {
        int other, combiner;
        MPI_Type_contiguous(1, MPI_INT, &types[i]);
        MPI_Type_get_envelope(MPI_Type_f2c(MPI_Type_c2f(types[i])), &other, &other, &other, &combiner);
        CHECK_EQUAL(combiner, MPI_COMBINER_CONTIGUOUS);
        MPI_Send_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
        CHECK(requests[i] != MPI_REQUEST_NULL && MPI_Request_f2c(MPI_Request_c2f(requests[i])) == requests[i], "%d", i);
    }
    for (int i = 0; i < MANY; i++) {
        MPI_Type_free(&types[i]);
        MPI_Request_free(&requests[i]);
    }
}

int main(void)
{
    const int values[] = {MPI_UNDEFINED, MPI_ANY_SOURCE, MPI_ANY_TAG,
                          MPI_PROC_NULL, MPI_ROOT,       MPI_DISPLACEMENT_CURRENT};
    test_start();
    constants();
    for (int i = 0; i < LENGTH(values); i++)
        ordinary_where_all_are(values[i]);
    if (!is_checked()) /* it relies on buffering */
        tags_and_colours();
    keyvals();
    error_codes();
    handles();
    return test_finish();
}
