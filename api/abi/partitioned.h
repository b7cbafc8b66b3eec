/* Programs and profilers have the partitioned calls as MPI 4.0 declared them. Since then, the list of MPI_Pready_list
 * has become const, and in the standard ABI the count an int. So these prototypes are set aside for the ones below. */
#if defined(__GNUC__) && !defined(TUTTI_PLAIN_ABI)
#if !defined(__cplusplus) && !defined(__STRICT_ANSI__)
#define MPI_Pready_list Tutti_MPI_Pready_list
#endif
#if defined(MPI_ABI_VERSION) && defined(__LP64__) /* where both kinds of count are passed alike */
#define MPI_Psend_init Tutti_narrow_MPI_Psend_init
#define MPI_Precv_init Tutti_narrow_MPI_Precv_init
#define PMPI_Psend_init Tutti_narrow_PMPI_Psend_init
#define PMPI_Precv_init Tutti_narrow_PMPI_Precv_init
#endif
#endif

/* PROTOTYPES */

#if defined(__GNUC__) && !defined(TUTTI_PLAIN_ABI)
#if __INCLUDE_LEVEL__
#pragma GCC system_header
#endif

#ifdef MPI_Pready_list
#undef MPI_Pready_list
/* A profiler may define the function with either member's type. */
typedef union {
    const int *constant;
    int *variable;
} Tutti_partitions __attribute__((__transparent_union__));
typedef int Tutti_ready_list(int length, Tutti_partitions array_of_partitions, MPI_Request request);
extern Tutti_ready_list MPI_Pready_list;
#endif

#ifdef MPI_Psend_init
#undef MPI_Psend_init
#undef MPI_Precv_init
#undef PMPI_Psend_init
#undef PMPI_Precv_init
#define TUTTI_PARTITIONED(name, buffer)                                                                             \
    extern __typeof__(name##_c) name;                                                                               \
    TUTTI_IN_LIBRARY(name);                                                                                         \
    TUTTI_IN_FRONT int name(buffer *buf, int partitions, MPI_Count count, MPI_Datatype datatype, int peer, int tag, \
                            MPI_Comm comm, MPI_Info info, MPI_Request *request)                                     \
    {                                                                                                               \
        if (count != (int)count)                                                                                    \
            return name##_c(buf, partitions, count, datatype, peer, tag, comm, info, request);                      \
        return Tutti_##name(buf, partitions, count, datatype, peer, tag, comm, info, request);                      \
    }
TUTTI_PARTITIONED(MPI_Psend_init, const void)
TUTTI_PARTITIONED(MPI_Precv_init, void)
TUTTI_PARTITIONED(PMPI_Psend_init, const void)
TUTTI_PARTITIONED(PMPI_Precv_init, void)
#endif
#endif
