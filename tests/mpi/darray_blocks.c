/* A darray has the block sizes that it was given, also those near the standard ABI's MPI_DISTRIBUTE_DFLT_DARG, 19.
 * With an argument it is under another library, which may report other contents; see tests/tree/darray_header.sh.
 * ranks: 1 */
#include "check.h"

#include <string.h>

enum { MOST = 3, FORMS = 4 };

struct darray {
    int size, rank, ndims, sizes[MOST], distribs[MOST], dargs[MOST], grid[MOST], order, elements;
};

static struct darray draw(void)
{
    static const int distribs[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE};
    struct darray array = {.size = 1, .ndims = 1 + random_below(MOST), .elements = 1};
    for (int d = 0; d < array.ndims; d++) {
        array.distribs[d] = distribs[random_below(LENGTH(distribs))];
        array.grid[d] = array.distribs[d] == MPI_DISTRIBUTE_NONE ? 1 : 1 + random_below(3);
        int block = random_below(2) ? 19 : 17 + random_below(5);
        int most = array.distribs[d] == MPI_DISTRIBUTE_BLOCK ? block * array.grid[d] : 180 / array.ndims;
        array.sizes[d] = 1 + random_below(most);
        array.dargs[d] = random_below(4) ? block : MPI_DISTRIBUTE_DFLT_DARG;
        array.size *= array.grid[d];
        array.elements *= array.sizes[d];
    }
    array.rank = random_below(array.size);
    array.order = random_below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    return array;
}

static int owner_of(const struct darray *array, int element)
{
    int indices[MOST] = {0}, owner = 0;
    for (int i = 0; i < array->ndims; i++) {
        int d = array->order == MPI_ORDER_C ? array->ndims - 1 - i : i;
        indices[d] = element % array->sizes[d];
        element /= array->sizes[d];
    }
    for (int d = 0; d < array->ndims; d++) {
        int block = array->dargs[d];
        if (block == MPI_DISTRIBUTE_DFLT_DARG)
            block = array->distribs[d] == MPI_DISTRIBUTE_BLOCK ? (array->sizes[d] - 1) / array->grid[d] + 1 : 1;
        owner = owner * array->grid[d] + indices[d] / block % array->grid[d];
    }
    return owner;
}

static MPI_Datatype create(const struct darray *a, int form)
{
    MPI_Count sizes[MOST] = {a->sizes[0], a->sizes[1], a->sizes[2]};
    MPI_Datatype type;
    if (form == 0)
        MPI_Type_create_darray(a->size, a->rank, a->ndims, a->sizes, a->distribs, a->dargs, a->grid, a->order, MPI_INT,
                               &type);
    else if (form == 1)
        PMPI_Type_create_darray(a->size, a->rank, a->ndims, a->sizes, a->distribs, a->dargs, a->grid, a->order, MPI_INT,
                                &type);
    else if (form == 2)
        MPI_Type_create_darray_c(a->size, a->rank, a->ndims, sizes, a->distribs, a->dargs, a->grid, a->order, MPI_INT,
                                 &type);
    else
        PMPI_Type_create_darray_c(a->size, a->rank, a->ndims, sizes, a->distribs, a->dargs, a->grid, a->order, MPI_INT,
                                  &type);
    MPI_Type_commit(&type);
    return type;
}

static void check_contents(const struct darray *array, MPI_Datatype type, int form)
{
    int integers[4 * MOST + 4];
    MPI_Count counts[MOST];
    MPI_Datatype part;
    if (form == 0)
        MPI_Type_get_contents(type, LENGTH(integers), 0, 1, integers, NULL, &part);
    else if (form == 1)
        PMPI_Type_get_contents(type, LENGTH(integers), 0, 1, integers, NULL, &part);
    else if (form == 2)
        MPI_Type_get_contents_c(type, LENGTH(integers), 0, MOST, 1, integers, NULL, counts, &part);
    else
        PMPI_Type_get_contents_c(type, LENGTH(integers), 0, MOST, 1, integers, NULL, counts, &part);
    for (int d = 0; d < array->ndims; d++)
        CHECK_EQUAL(integers[3 + (form < 2 ? 2 : 1) * array->ndims + d], array->dargs[d]);
}

/* `all` holds each element's own number, and so does the file. A view in external32 makes the type again. */
static void check_elements(const struct darray *array, MPI_Datatype type, MPI_File file, const int *all)
{
    int *sent = test_allocate(array->elements * sizeof(int)), *viewed = test_allocate(array->elements * sizeof(int));
    int count, found = 0;
    MPI_Aint lb, extent;
    MPI_Status status;
    MPI_Sendrecv(all, 1, type, 0, 0, sent, array->elements, MPI_INT, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    for (int element = 0; element < array->elements; element++)
        if (owner_of(array, element) == array->rank)
            CHECK_EQUAL(sent[found++], element);
    CHECK_EQUAL(count, found);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK(lb == 0 && extent == array->elements * (MPI_Aint)sizeof(int), "the bounds are not the whole array's");
    MPI_File_set_view(file, 0, MPI_INT, type, "external32", MPI_INFO_NULL);
    MPI_File_read(file, viewed, count, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(viewed, sent, count * sizeof(int)) == 0, "a view has other elements");
    free(sent);
    free(viewed);
}

int main(int argc, char **argv)
{
    enum { ELEMENTS_MAX = 63 * 63 * 63 };
    (void)argv;
    test_start();
    CHECK(MPI_DISTRIBUTE_DFLT_DARG < 1, "the default is also a block size");
    int *all = test_allocate(ELEMENTS_MAX * sizeof(int));
    for (int i = 0; i < ELEMENTS_MAX; i++)
        all[i] = i;
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, "numbers", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    MPI_File_write(file, all, ELEMENTS_MAX, MPI_INT, MPI_STATUS_IGNORE);
    for (int round = 0; round < scaled(200); round++) {
        struct darray array = draw();
        MPI_Datatype type = create(&array, round % FORMS);
        check_elements(&array, type, file, all);
        if (argc == 1)
            check_contents(&array, type, round % FORMS);
        MPI_Type_free(&type);
    }
    MPI_File_close(&file);
    free(all);
    return test_finish();
}
