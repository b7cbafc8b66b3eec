/* Calls whose strings differ between Fortran and C by more than their padding. */
#include "bindings/fortran/special.h"

#include "bindings/fortran/call.h"

/* In C these two lengths count the final zero. */
int fortran_info_get_string(__typeof__(MPI_Info_get_string) *in_c, MPI_Info info, const char *key, int *length,
                            char *value, int *found)
{
    int room = *length + (*length > 0), error = in_c(info, key, &room, value, found);
    if (!error && *found)
        *length = room - 1;
    return error;
}

int fortran_session_get_nth_pset(__typeof__(MPI_Session_get_nth_pset) *in_c, MPI_Session session, MPI_Info info, int n,
                                 int *length, char *name)
{
    int room = *length + (*length > 0), error = in_c(session, info, n, &room, name);
    if (!error)
        *length = room - 1;
    return error;
}

/* The arguments are `stride` apart, and end with a blank one. */
static char **arguments_of(struct fortran_call *call, const char *first, size_t length, size_t stride)
{
    size_t count = 0;
    while (*fortran_string(call, first + count * stride, length))
        count++;
    char **arguments = fortran_scratch(call, (int64_t)count + 1, sizeof *arguments);
    for (size_t i = 0; i < count; i++)
        arguments[i] = fortran_string(call, first + i * stride, length);
    return arguments;
}

static bool is_root(int root, MPI_Comm comm)
{
    int rank;
    return PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

int fortran_spawn(__typeof__(MPI_Comm_spawn) *in_c, const char *command, const char *argv, size_t argv_length,
                  int count, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *children, int *codes)
{
    struct fortran_call call = {0};
    bool has_arguments = is_root(root, comm) && !fortran_is_no_arguments(argv);
    char **arguments = has_arguments ? arguments_of(&call, argv, argv_length, argv_length) : MPI_ARGV_NULL;
    int error = in_c(command, arguments, count, info, root, comm, children, codes);
    fortran_finish(&call);
    return error;
}

int fortran_spawn_multiple(__typeof__(MPI_Comm_spawn_multiple) *in_c, int count, const char *commands,
                           size_t command_length, const char *argvs, size_t argv_length, const int *counts,
                           const int *infos, int root, MPI_Comm comm, MPI_Comm *children, int *codes)
{
    struct fortran_call call = {0};
    size_t known = is_root(root, comm) && count > 0 ? (size_t)count : 0;
    char **names = fortran_scratch(&call, (int64_t)known, sizeof *names);
    char ***arguments =
        fortran_is_no_arguments(argvs) ? NULL : fortran_scratch(&call, (int64_t)known, sizeof *arguments);
    MPI_Info *handles = fortran_scratch(&call, (int64_t)known, sizeof *handles);
    for (size_t i = 0; i < known; i++) {
        names[i] = fortran_string(&call, commands + i * command_length, command_length);
        handles[i] = HANDLE_FROM_INT(infos[i], MPI_INFO_NULL);
        if (arguments)
            arguments[i] = arguments_of(&call, argvs + i * argv_length, argv_length, known * argv_length);
    }
    int error = in_c(count, names, arguments, counts, handles, root, comm, children, codes);
    fortran_finish(&call);
    return error;
}
