/* The communicator calls that take an info object: assertions, nonblocking duplicates and splits by hardware.
 * ranks: 1 4
 * marks: one-host
 */
#include "check.h"

#include <sched.h>
#include <stdbool.h>
#include <string.h>

static bool has(MPI_Info info, const char *key, const char *expected)
{
    char value[64] = "";
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    return strcmp(value, expected) == 0;
}

static void check_hint(MPI_Comm comm, const char *key, const char *expected)
{
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    CHECK(has(info, key, expected), "%s is not \"%s\"", key, expected);
    MPI_Info_free(&info);
}

static void test_assertions(MPI_Info info)
{
    MPI_Comm comm, copy;
    MPI_Info_set(info, "mpi_assert_no_any_tag", " True");
    MPI_Info_set(info, "unknown", "1");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    check_hint(comm, "unknown", "");
    check_hint(comm, "mpi_assert_exact_length", "false");
    MPI_Info_delete(info, "mpi_assert_no_any_tag");
    MPI_Info_set(info, "mpi_assert_exact_length", "true");
    MPI_Comm_set_info(comm, info);
    MPI_Comm_dup(comm, &copy);
    check_hint(copy, "mpi_assert_exact_length", "false");
    MPI_Comm_free(&copy);
    MPI_Info_set(info, "mpi_assert_exact_length", "perhaps");
    CHECK_ERROR(MPI_Comm_set_info(comm, info), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Comm_dup_with_info(comm, info, &copy), MPI_ERR_INFO_VALUE);
    check_hint(comm, "mpi_assert_no_any_tag", "true");
    check_hint(comm, "mpi_assert_exact_length", "true");
    MPI_Info_delete(info, "mpi_assert_exact_length");
    MPI_Comm_free(&comm);
}

static void test_idup_copies_at_call_time(void)
{
    static int before, after;
    MPI_Comm copy;
    MPI_Request request;
    int key, found, *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &before);
    MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &after);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_get_attr(copy, key, &value, &found);
    CHECK(found && value == &before, "the copy has the wrong attribute");
    MPI_Comm_free(&copy);
    MPI_Comm_free_keyval(&key);
}

/* 0 for no communicator. */
static int size_of_split(int type, MPI_Info info)
{
    MPI_Comm comm;
    int size = 0, rank;
    CHECK_ERROR(MPI_Comm_split_type(MPI_COMM_WORLD, type, -world_rank, info, &comm), MPI_SUCCESS);
    if (comm == MPI_COMM_NULL)
        return 0;
    MPI_Comm_size(comm, &size);
    MPI_Comm_rank(comm, &rank);
    CHECK(world_rank > 0 || rank == size - 1, "the key was ignored");
    MPI_Comm_free(&comm);
    return size;
}

static int size_of_guided(MPI_Info info, const char *resource)
{
    MPI_Info_set(info, "mpi_hw_resource_type", resource);
    return size_of_split(MPI_COMM_TYPE_HW_GUIDED, info);
}

/* On a made-up machine, rank 0 has CPU 0 and the others have CPU 1, which is another core of the same package. */
static void test_hardware(MPI_Info info)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(world_rank > 0, &cpus);
    int bound = sched_setaffinity(0, sizeof cpus, &cpus) == 0, alike = world_rank ? world_size - 1 : 1;
    MPI_Allreduce(MPI_IN_PLACE, &bound, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (!bound)
        return;
    setenv("HWLOC_SYNTHETIC", "package:2 core:2 pu:1", 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
#ifdef WITHOUT_HWLOC /* only the host is known */
    CHECK_EQUAL(size_of_guided(info, "hwloc://Machine"), world_size);
    CHECK_EQUAL(size_of_guided(info, "hwloc://Package"), 0);
    return;
#endif
    CHECK_EQUAL(size_of_guided(info, "hwloc://Package"), world_size);
    CHECK_EQUAL(size_of_guided(info, "core"), alike);
    CHECK_EQUAL(size_of_guided(info, "L3Cache"), 0);
    CHECK_EQUAL(size_of_split(MPI_COMM_TYPE_HW_UNGUIDED, info), world_size > 1 ? alike : 0);
    CHECK(world_size == 1 || has(info, "mpi_hw_resource_type", "hwloc://Core"), "the split was not by core");
    MPI_Info hardware;
    MPI_Get_hw_resource_info(&hardware);
    CHECK(has(hardware, "hwloc://Core", "true") && has(hardware, "hwloc://L3Cache", ""), "the binding is misreported");
    MPI_Info_free(&hardware);
}

int main(void)
{
    test_start();
    return_errors();
    MPI_Info info;
    MPI_Comm comm;
    MPI_Info_create(&info);
    test_assertions(info);
    CHECK_EQUAL(size_of_split(world_rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, info),
                world_rank ? world_size - 1 : 0);
    CHECK_EQUAL(size_of_split(MPI_COMM_TYPE_HW_GUIDED, MPI_INFO_NULL), 0);
    CHECK_EQUAL(size_of_guided(info, "mpi_shared_memory"), world_size);
    CHECK_EQUAL(size_of_guided(info, "no such thing"), 0);
    CHECK_ERROR(MPI_Comm_split_type(MPI_COMM_WORLD, 12345, 0, info, &comm), MPI_ERR_ARG);
    test_hardware(info);
    test_idup_copies_at_call_time(); /* last, since under --check it starts a thread, which would widen the binding */
    MPI_Info_free(&info);
    return test_finish();
}
