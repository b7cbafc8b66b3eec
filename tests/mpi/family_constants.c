/* Constants that programs built for MPICH or Open MPI use as if they were the standard's.
 * ranks: 2
 * variant: TUTTI_FAULT_TOLERANCE=1
 */
#include "check.h"

#include <string.h>

static const int classes[] = {MPI_ERR_ERRHANDLER, MPIX_ERR_PROC_FAILED, MPIX_ERR_PROC_FAILED_PENDING, MPIX_ERR_REVOKED};

/* Open MPI's header has no constants of MPI 4.1, and no MPI_INTEGER16. */
static void promises_match_the_header(void)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING], supported[8] = "";
    int version, subversion;
    MPI_Get_library_version(library, &(int){0});
    int is_open_mpi = strstr(library, "openmpi ABI") != NULL;
    MPI_Get_version(&version, &subversion);
    CHECK_EQUAL(10 * version + subversion, is_open_mpi ? 40 : 50);

    MPI_Info info;
    MPI_Abi_get_fortran_info(&info);
    MPI_Info_get_string(info, "mpi_integer16_supported", &(int){sizeof supported}, supported, &(int){0});
    CHECK(strcmp(supported, is_open_mpi ? "false" : "true") == 0, "it is \"%s\"", supported);
    MPI_Info_free(&info);
}

static void fault_tolerance_is_told(void)
{
    int *is_on = NULL, found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_on, &found);
    CHECK(found, "there is no such attribute");
    CHECK_EQUAL(*is_on, getenv("TUTTI_FAULT_TOLERANCE") != NULL);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_FT, is_on), MPI_ERR_KEYVAL);
}

int main(void)
{
    test_start();
    promises_match_the_header();
    enum { ONE = 0x3c00, TWO = 0x4000 };
    uint16_t sum = ONE;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPIX_C_FLOAT16, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, TWO);

    unsigned char packed[2];
    MPI_Pack_external("external32", &sum, 1, MPIX_C_FLOAT16, packed, sizeof packed, &(MPI_Aint){0});
    CHECK_EQUAL(packed[0] << 8 | packed[1], TWO);

    return_errors();
    for (int i = 0; i < LENGTH(classes); i++)
        CHECK_EQUAL(class_of_error(classes[i]), classes[i]);
    CHECK_ERROR(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER);
    fault_tolerance_is_told();
    return test_finish();
}
