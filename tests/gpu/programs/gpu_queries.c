/* gpu_queries 0|1 KINDS [DRIVER]: every way of asking for CUDA gives that answer, the world's memory kinds are KINDS,
 * and asking loads no driver. Loading DRIVER then turns the answer to yes, and grants cuda:device. */
#include "mpi/check.h"

#include <dlfcn.h>
#include <mpi-ext.h>
#include <string.h>

#define KINDS "mpi_memory_alloc_kinds"
#define ASSERTION "mpi_assert_memory_alloc_kinds"

static void check_queries(int has_cuda)
{
    int answer = -1;
    CHECK_EQUAL(MPIX_Query_cuda_support(), has_cuda);
    CHECK_EQUAL(MPIX_Query_rocm_support() | MPIX_Query_hip_support() | MPIX_Query_ze_support(), 0);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &answer);
    CHECK_EQUAL(answer, has_cuda);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &answer);
    CHECK_EQUAL(answer, 0);
}

static void check_key(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1] = "(none)";
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0});
    CHECK(strcmp(value, expected) == 0, "%s is %s, not %s", key, value, expected);
}

static MPI_Info info_of(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void check_objects(MPI_Comm parent, const char *kinds, const char *assertion, int is_kept)
{
    MPI_Info given = info_of(ASSERTION, assertion), used[3];
    MPI_Comm comm;
    MPI_Win window;
    MPI_File file;
    MPI_Comm_dup_with_info(parent, given, &comm);
    MPI_Comm_set_info(comm, MPI_INFO_ENV);
    MPI_Win_create_dynamic(given, parent, &window);
    CHECK_ERROR(MPI_File_open(parent, "/dev/null", MPI_MODE_RDONLY, given, &file), MPI_SUCCESS);
    MPI_Comm_get_info(comm, &used[0]);
    MPI_Win_get_info(window, &used[1]);
    MPI_File_get_info(file, &used[2]);
    for (int i = 0; i < LENGTH(used); i++) {
        check_key(used[i], KINDS, kinds);
        check_key(used[i], ASSERTION, is_kept ? assertion : "(none)");
        MPI_Info_free(&used[i]);
    }
    MPI_File_close(&file);
    MPI_Win_free(&window);
    MPI_Comm_free(&comm);
    MPI_Info_free(&given);
}

static void check_session(const char *key, const char *request, const char *kinds)
{
    MPI_Info given = info_of(key, request), used;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(given, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&given);
    MPI_Session_get_info(session, &used);
    check_key(used, KINDS, kinds);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check_objects(comm, kinds, "system", 1);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Info_free(&used);
    MPI_Session_finalize(&session);
}

static void check_child(char *program)
{
    MPI_Info request = info_of(KINDS, "cuda:host");
    MPI_Comm child;
    MPI_Comm_spawn(program, (char *[]){"1", "mpi,system,cuda,cuda:host", NULL}, 1, request, 0, MPI_COMM_WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&child);
    MPI_Info_free(&request);
}

int main(int argc, char **argv)
{
    int has_cuda = *argv[1] == '1';
    MPI_Comm parent;
    CHECK_EQUAL(MPIX_CUDA_AWARE_SUPPORT, 1);
    check_queries(has_cuda);
    test_start();
    return_errors();
    CHECK_ERROR(MPIX_GPU_query_support(7, &(int){0}), MPI_ERR_ARG);
    check_objects(MPI_COMM_WORLD, argv[2], "cuda:device,mpi", has_cuda);
    check_objects(MPI_COMM_WORLD, argv[2], "system,rocm:device", 0);
    check_objects(MPI_COMM_WORLD, argv[2], "", 1);
    check_session("unrelated", "", argv[2]);
    check_session(KINDS, "cuda:managed, rocm,system:x,cuda:x,cuda:,mpi:alloc_mem",
                  has_cuda ? "mpi,system,cuda,cuda:managed,mpi:alloc_mem" : "mpi,system,mpi:alloc_mem");
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        MPI_Comm_disconnect(&parent);
    else if (has_cuda)
        check_child(argv[0]);
    CHECK(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "the driver has been loaded");
    if (argc > 3) {
        CHECK(dlopen(argv[3], RTLD_NOW), "%s", dlerror());
        check_queries(1);
        check_objects(MPI_COMM_WORLD, "mpi,system,cuda,cuda:device", "cuda", 1);
    }
    return test_finish();
}
