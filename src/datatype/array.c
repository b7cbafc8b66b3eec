/* The constructors for parts of arrays of several dimensions. */
#include "datatype/construct.h"

#include "object/error.h"

#include <inttypes.h>

/* Of the `size` indices of a dimension: blocks of `length`, `period` apart, from `start` on. The last may be cut. */
struct index_selection {
    int64_t size, start, length, period;
};

/* Applies a selection to rows of this shape. The result is the row of the next dimension. */
static struct shape select_rows(struct builder *builder, const struct shape *row, struct index_selection selection)
{
    int64_t extent = shape_extent(builder, row), whole = checked_product(builder, selection.size, extent);
    int64_t left = selection.size - selection.start;
    if (builder->overflow || left <= 0 || selection.length == 0)
        return shape_resize(builder, &(struct shape){0}, 0, whole);

    int64_t count = left / selection.period, rest = min64(left % selection.period, selection.length);
    if (rest == selection.length) {
        count++;
        rest = 0;
    }
    struct block_list list = block_list_begin(builder, 2);
    if (count) {
        struct shape block = shape_repeat(builder, row, selection.length, extent);
        block_list_add(&list, &block, count, count > 1 ? selection.period * extent : 0, selection.start * extent);
    }
    if (rest)
        block_list_add(&list, row, rest, extent, (selection.start + count * selection.period) * extent);
    struct shape shape = block_list_end(&list);
    return shape_resize(builder, &shape, 0, whole);
}

static int check_order(int order)
{
    if (order == MPI_ORDER_C || order == MPI_ORDER_FORTRAN)
        return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "order is %d, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
}

static int check_subarray(int dimensions, struct numbers sizes, struct numbers subsizes, struct numbers starts)
{
    for (int d = 0; d < dimensions; d++) {
        int64_t size = numbers_at(sizes, d), subsize = numbers_at(subsizes, d), start = numbers_at(starts, d);
        if (size < 0 || subsize < 0 || start < 0 || start > size - subsize)
            return fail(MPI_ERR_ARG,
                        "in dimension %d, a subsize of %" PRId64 " from start %" PRId64
                        " does not lie within the size of %" PRId64,
                        d, subsize, start, size);
    }
    return MPI_SUCCESS;
}

int datatype_subarray(int dimensions, struct numbers sizes, struct numbers subsizes, struct numbers starts, int order,
                      struct datatype *old, struct datatype **type)
{
    if (check_order(order) || check_subarray(dimensions, sizes, subsizes, starts))
        return MPI_ERR_ARG;
    struct recipe *recipe = recipe_of_one_type(MPI_COMBINER_SUBARRAY, sizes.width > sizeof(int), old);
    recipe_add_integers(recipe, &dimensions, 1);
    recipe_add_array(recipe, RECIPE_INTEGERS, sizes, dimensions);
    recipe_add_array(recipe, RECIPE_INTEGERS, subsizes, dimensions);
    recipe_add_array(recipe, RECIPE_INTEGERS, starts, dimensions);
    recipe_add_integers(recipe, &order, 1);

    struct builder builder = {0};
    struct shape shape = old->shape;
    for (int i = 0; i < dimensions; i++) {
        int d = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        int64_t size = numbers_at(sizes, d);
        shape = select_rows(&builder, &shape,
                            (struct index_selection){size, numbers_at(starts, d), numbers_at(subsizes, d), size});
    }
    return datatype_create(&builder, &shape, recipe, type);
}

static int64_t divide_up(int64_t value, int64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

/* The block size that a darg other than MPI_DISTRIBUTE_DFLT_DARG asks for. */
static int block_of(int argument)
{
#if ABI_IS_STANDARD
    if (argument == TUTTI_DARG_19)
        return MPI_DISTRIBUTE_DFLT_DARG;
#endif
    return argument;
}

/* A call through a function pointer bypasses the translation in mpi.h. */
static int value_in_abi(int argument)
{
#if ABI_IS_STANDARD
    if (argument == TUTTI_DARG_DEFAULT)
        return MPI_DISTRIBUTE_DFLT_DARG;
#endif
    return argument;
}

static int check_distribution(int d, int64_t size, int distribution, int argument, int processes)
{
    if (size < 0)
        return fail(MPI_ERR_ARG, "array_of_gsizes[%d] is %" PRId64 ", but must not be negative", d, size);
    if (distribution == MPI_DISTRIBUTE_NONE)
        return MPI_SUCCESS;
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return fail(MPI_ERR_ARG, "array_of_distribs[%d] is %d, but must be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE", d,
                    distribution);
    int64_t least = distribution == MPI_DISTRIBUTE_BLOCK ? max64(divide_up(size, processes), 1) : 1;
    if (argument == MPI_DISTRIBUTE_DFLT_DARG || block_of(argument) >= least)
        return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "array_of_dargs[%d] is %d, but must be MPI_DISTRIBUTE_DFLT_DARG or at least %" PRId64, d,
                block_of(argument), least);
}

static int check_grid(int size, int rank, int dimensions, const int *grid)
{
    if (rank < 0 || rank >= size)
        return fail(MPI_ERR_RANK, "rank is %d, but a size of %d has ranks 0 to %d", rank, size, size - 1);
    int64_t product = 1;
    for (int d = 0; d < dimensions && product <= size; d++)
        product *= grid[d];
    if (product == size)
        return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "size is %d, but the product of array_of_psizes is %s%" PRId64, size,
                product > size ? "at least " : "", product);
}

/* Every distribution is a cyclic one, with blocks of some length. */
static struct index_selection distribute(int64_t size, int distribution, int argument, int processes, int coordinate)
{
    int64_t length = block_of(argument);
    if (distribution == MPI_DISTRIBUTE_NONE)
        return (struct index_selection){size, coordinate ? size : 0, size, size};
    if (argument == MPI_DISTRIBUTE_DFLT_DARG)
        length = distribution == MPI_DISTRIBUTE_BLOCK ? divide_up(size, processes) : 1;
    struct index_selection selection = {.size = size, .length = length};
    if (__builtin_mul_overflow(length, coordinate, &selection.start))
        selection.start = size;
    if (__builtin_mul_overflow(length, processes, &selection.period))
        selection.period = size;
    return selection;
}

int datatype_darray(int size, int rank, int dimensions, struct numbers sizes, const int *distributions,
                    const int *arguments, const int *grid, int order, struct datatype *old, struct datatype **type)
{
    int error = check_order(order);
    if (!error)
        error = check_grid(size, rank, dimensions, grid);
    for (int d = 0; d < dimensions && !error; d++)
        error = check_distribution(d, numbers_at(sizes, d), distributions[d], value_in_abi(arguments[d]), grid[d]);
    if (error)
        return error;
    struct recipe *recipe = recipe_of_one_type(MPI_COMBINER_DARRAY, sizes.width > sizeof(int), old);
    recipe_add_integers(recipe, (int[]){size, rank, dimensions}, 3);
    recipe_add_array(recipe, RECIPE_INTEGERS, sizes, dimensions);
    recipe_add_integers(recipe, distributions, dimensions);
    for (int d = 0; d < dimensions; d++)
        recipe_add_integers(recipe, &(int){value_in_abi(arguments[d])}, 1);
    recipe_add_integers(recipe, grid, dimensions);
    recipe_add_integers(recipe, &order, 1);

    struct builder builder = {0};
    struct shape shape = old->shape;
    /* The grid of processes is in C order, whatever the order of the array. */
    for (int i = 0, passed = 1; i < dimensions; i++) {
        int d = order == MPI_ORDER_C ? dimensions - 1 - i : i;
        int coordinate = rank / (order == MPI_ORDER_C ? passed : size / passed / grid[d]) % grid[d];
        passed *= grid[d];
        shape = select_rows(
            &builder, &shape,
            distribute(numbers_at(sizes, d), distributions[d], value_in_abi(arguments[d]), grid[d], coordinate));
    }
    return datatype_create(&builder, &shape, recipe, type);
}
