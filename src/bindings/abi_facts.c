/* The version of the ABI, the sizes of its integers, and what it assumes of Fortran. */
#include "bindings/abi_facts.h"

#include "datatype/datatype.h"
#include "object/error.h"

#include <endian.h>
#include <stdio.h>

enum { WIDEST_LOGICAL = 16, TEXT_ROOM = 48 };

struct size_key {
    const char *key;
    MPI_Datatype type;
};

static const struct size_key c_sizes[] = {
    {"mpi_aint_size", MPI_AINT}, {"mpi_count_size", MPI_COUNT}, {"mpi_offset_size", MPI_OFFSET}};

static const struct size_key fortran_sizes[] = {{"mpi_logical_size", MPI_LOGICAL},
                                                {"mpi_integer_size", MPI_INTEGER},
                                                {"mpi_real_size", MPI_REAL},
                                                {"mpi_double_precision_size", MPI_DOUBLE_PRECISION}};

static const char *const optional_types[] = {"logical1", "logical2", "logical4",  "logical8",  "integer1",
                                             "integer2", "integer4", "integer8",  "real4",     "real8",
                                             "real16",   "complex8", "complex16", "complex32", "double_complex"};

/* Open MPI's header gives a program no name for these. */
static const char *const rare_types[] = {"logical16", "integer16", "real2", "complex4"};

void abi_version(int *major, int *minor)
{
#if ABI_IS_STANDARD
    *major = MPI_ABI_VERSION;
    *minor = MPI_ABI_SUBVERSION;
#else
    *major = *minor = -1;
#endif
}

static const char *size_text(const struct size_key *row, char text[TEXT_ROOM])
{
    (void)snprintf(text, TEXT_ROOM, "%d", (int)datatype_named(row->type)->size);
    return text;
}

static void create_with_sizes(const struct size_key *rows, size_t count, struct info **info)
{
    char text[TEXT_ROOM];
    info_create(info);
    for (size_t i = 0; i < count; i++)
        info_set(*info, rows[i].key, size_text(&rows[i], text));
}

void abi_info(struct info **info)
{
    create_with_sizes(c_sizes, COUNT_OF(c_sizes), info);
#if ABI_IS_STANDARD /* tells mpi.h that it may pass TUTTI_DARG_19 */
    info_set(*info, "tutti_darg_19", "true");
#endif
}

static void set_support(struct info *info, const char *const *types, size_t count, bool supported)
{
    for (size_t i = 0; i < count; i++) {
        char key[TEXT_ROOM];
        (void)snprintf(key, sizeof key, "mpi_%s_supported", types[i]);
        info_set(info, key, supported ? "true" : "false");
    }
}

void abi_fortran_info(struct info **info)
{
    create_with_sizes(fortran_sizes, COUNT_OF(fortran_sizes), info);
    set_support(*info, optional_types, COUNT_OF(optional_types), true);
    set_support(*info, rare_types, COUNT_OF(rare_types), MPI_VERSION >= 5);
}

int abi_confirm_fortran_info(const struct info *info)
{
    static bool confirmed;
    if (confirmed)
        return fail(MPI_ERR_ABI, "the Fortran info has been set before; read it with MPI_Abi_get_fortran_info");
    for (size_t i = 0; i < COUNT_OF(fortran_sizes); i++) {
        char text[TEXT_ROOM];
        const char *given = info_value(info, fortran_sizes[i].key);
        if (given && strcmp(given, size_text(&fortran_sizes[i], text)) != 0)
            return fail(MPI_ERR_ABI, "%s is %s, but this library has %s; compile with the default kinds",
                        fortran_sizes[i].key, given, text);
    }
    confirmed = true;
    return MPI_SUCCESS;
}

int abi_fortran_booleans(int size, void *true_value, void *false_value, int *known)
{
    if (size < 1 || size > WIDEST_LOGICAL || (size & (size - 1)))
        return fail(MPI_ERR_ARG, "logical_size is %d, but must be 1, 2, 4, 8 or 16", size);
    memset(false_value, 0, size);
    memset(true_value, 0, size);
    ((char *)true_value)[BYTE_ORDER == LITTLE_ENDIAN ? 0 : size - 1] = 1;
    *known = true;
    return MPI_SUCCESS;
}

int abi_confirm_fortran_booleans(int size, const void *true_value, const void *false_value)
{
    static int confirmed_sizes;
    char own_true[WIDEST_LOGICAL], own_false[WIDEST_LOGICAL];
    int error = abi_fortran_booleans(size, own_true, own_false, &(int){0});
    if (error)
        return error;
    if (confirmed_sizes & size)
        return fail(MPI_ERR_ABI, "the booleans of %d bytes have been set before", size);
    if (memcmp(true_value, own_true, size) != 0 || memcmp(false_value, own_false, size) != 0)
        return fail(MPI_ERR_ABI, "this library has 1 for .TRUE. and 0 for .FALSE.; compile with those values");
    confirmed_sizes |= size;
    return MPI_SUCCESS;
}
