/* Scratch memory, strings, attribute keys, and the lengths of arrays. */
#include "bindings/fortran/call.h"

#include "base/memory.h"

#include <string.h>

enum { UNWRITTEN = 1 };

struct scratch {
    struct scratch *next;
    max_align_t bytes[];
};

void *fortran_scratch(struct fortran_call *call, int64_t count, size_t size)
{
    struct scratch *scratch = allocate_zeroed(1, sizeof *scratch + (size_t)max64(count, 0) * size);
    scratch->next = call->scratch;
    call->scratch = scratch;
    return scratch->bytes;
}

void fortran_finish(struct fortran_call *call)
{
    if (call->sections)
        fortran_sections_end(call, MPI_SUCCESS, MPI_COMM_NULL);
    for (struct scratch *scratch = call->scratch, *next; scratch; scratch = next) {
        next = scratch->next;
        free(scratch);
    }
}

char *fortran_text(struct fortran_call *call, const char *text, size_t length)
{
    while (length && text[length - 1] == ' ')
        length--;
    return memcpy(fortran_scratch(call, (int64_t)length + 1, 1), text, length);
}

char *fortran_string(struct fortran_call *call, const char *text, size_t length)
{
    char *copy = fortran_text(call, text, length);
    return copy + strspn(copy, " ");
}

/* C may write as much as its longest kind of string, however short the variable is. */
char *fortran_string_room(struct fortran_call *call, size_t length)
{
    char *room = fortran_scratch(call, (int64_t)length + MPI_MAX_LIBRARY_VERSION_STRING + MPI_MAX_PORT_NAME, 1);
    *room = UNWRITTEN;
    return room;
}

void fortran_string_return(char *text, size_t length, const char *room)
{
    size_t used = strnlen(room, length);
    if (*room == UNWRITTEN)
        return;
    memcpy(text, room, used);
    memset(text + used, ' ', length - used);
}

int fortran_key(int key)
{
#ifdef ABI_IS_MPICH
    /* There each predefined key is one higher in Fortran. C's are odd. */
    if ((key > MPI_TAG_UB && key <= MPI_APPNUM + 1) || (key > MPI_WIN_BASE && key <= MPI_WIN_MODEL + 1))
        return (key - 1) | 1;
#endif
    return key;
}

static int neighbor_count(MPI_Comm comm, bool sends)
{
    int topology = MPI_UNDEFINED, count = 0, other, rank;
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART && PMPI_Cartdim_get(comm, &count) == MPI_SUCCESS)
        return 2 * count;
    if (topology == MPI_GRAPH && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS)
        PMPI_Graph_neighbors_count(comm, rank, &count);
    if (topology == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, sends ? &other : &count, sends ? &count : &other, &rank);
    return count;
}

int fortran_blocks(int comm, bool to_neighbors, bool sends, const void *sendbuf)
{
    MPI_Comm handle = HANDLE_FROM_INT(comm, MPI_COMM_NULL);
    int is_inter = 0, count = 0;
    if (sendbuf == MPI_IN_PLACE || PMPI_Comm_test_inter(handle, &is_inter) != MPI_SUCCESS)
        return 0;
    if (to_neighbors)
        return neighbor_count(handle, sends);
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(handle, &count);
    return count;
}
