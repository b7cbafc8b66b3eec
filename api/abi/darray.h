/* The standard ABI has 19 for MPI_DISTRIBUTE_DFLT_DARG, which leaves no way to ask for blocks of 19. So programs get
 * another value, and the inline functions below translate. They need only what every library of the ABI has.
 * Define TUTTI_PLAIN_ABI to do without them. */
#if defined(__GNUC__) && !defined(TUTTI_PLAIN_ABI)
#if __INCLUDE_LEVEL__
#pragma GCC system_header
#endif

enum { TUTTI_DARG_OF_ABI = MPI_DISTRIBUTE_DFLT_DARG };
#undef MPI_DISTRIBUTE_DFLT_DARG
#define MPI_DISTRIBUTE_DFLT_DARG TUTTI_DARG_DEFAULT

/* Such a function has no symbol, and a profiler may define it again. */
#define TUTTI_INLINE extern __inline__ __attribute__((__gnu_inline__, __always_inline__))

/* In C++ clang does not allow that, but can prefer an overload. */
#if defined(__clang__) && defined(__cplusplus)
#define TUTTI_IN_FRONT extern "C++" inline __attribute__((__enable_if__(1, ""), __visibility__("hidden")))
#else
#define TUTTI_IN_FRONT TUTTI_INLINE
#endif

/* A second name for the library's function. Without the byte 1, clang takes a call of it for a recursive one. */
#ifdef __clang__
#define TUTTI_IN_LIBRARY(name) extern __typeof__(name) Tutti_##name __asm__("\001" #name)
#else
#define TUTTI_IN_LIBRARY(name) extern __typeof__(name) Tutti_##name __asm__(#name)
#endif
TUTTI_IN_LIBRARY(MPI_Type_create_darray);
TUTTI_IN_LIBRARY(MPI_Type_create_darray_c);
TUTTI_IN_LIBRARY(MPI_Type_get_contents);
TUTTI_IN_LIBRARY(MPI_Type_get_contents_c);
TUTTI_IN_LIBRARY(PMPI_Type_create_darray);
TUTTI_IN_LIBRARY(PMPI_Type_create_darray_c);
TUTTI_IN_LIBRARY(PMPI_Type_get_contents);
TUTTI_IN_LIBRARY(PMPI_Type_get_contents_c);

/* A profiler hands on the values of the ABI, which its PMPI_ call must not translate again. */
#define TUTTI_IS_PROFILED(name) Tutti_differ((void (*)(void))Tutti_##name, (void (*)(void))Tutti_P##name)

TUTTI_INLINE int Tutti_differ(void (*one)(void), void (*other)(void))
{
    void (*volatile unknown_to_compiler)(void) = one;
    return unknown_to_compiler != other;
}

TUTTI_INLINE int Tutti_library_knows_darg_19(void)
{
    MPI_Info info;
    char value[1];
    int length = 0, found = 0;
    if (PMPI_Abi_get_info(&info) != MPI_SUCCESS || info == MPI_INFO_NULL)
        return 0;
    PMPI_Info_get_string(info, "tutti_darg_19", &length, value, &found);
    PMPI_Info_free(&info);
    return found;
}

/* Fills `passed`. True if it asks for the default where blocks of 19 were meant. */
TUTTI_INLINE int Tutti_translate_dargs(int ndims, const int *distribs, const int *dargs, int is_profiled, int *passed)
{
    int d, is_inexact = 0;
    for (d = 0; d < ndims; d++) {
        passed[d] = dargs[d] == TUTTI_DARG_DEFAULT ? (int)TUTTI_DARG_OF_ABI : dargs[d];
        if (dargs[d] != TUTTI_DARG_OF_ABI || is_profiled)
            continue;
        if (Tutti_library_knows_darg_19())
            passed[d] = TUTTI_DARG_19;
        else if (distribs && distribs[d] != MPI_DISTRIBUTE_NONE)
            is_inexact = 1;
    }
    return is_inexact;
}

/* What one of `processes` owns of `size` rows that are dealt out in blocks of 19. */
TUTTI_INLINE int Tutti_blocks_of_19(MPI_Count size, int processes, int coordinate, MPI_Datatype row, MPI_Datatype *type)
{
    const MPI_Count block = TUTTI_DARG_OF_ABI, whole = size / block;
    const MPI_Count owned = (whole + processes - 1 - coordinate) / processes;
    MPI_Count lb, extent, lengths[2], places[2];
    MPI_Datatype parts[2], joined;
    int error = PMPI_Type_get_extent_c(row, &lb, &extent);
    if (!error)
        error = PMPI_Type_vector_c(owned, block, block * processes, row, parts);
    if (error)
        return error;
    parts[1] = row;
    lengths[0] = 1;
    lengths[1] = whole % processes == coordinate ? size % block : 0;
    places[0] = coordinate * block * extent;
    places[1] = whole * block * extent;
    error = PMPI_Type_create_struct_c(2, lengths, places, parts, &joined);
    PMPI_Type_free(parts);
    if (error)
        return error;
    error = PMPI_Type_create_resized_c(joined, 0, size * extent, type);
    PMPI_Type_free(&joined);
    return error;
}

/* For another library: replaces `type`, whose arguments it has accepted, by one that is made a dimension at a time. */
TUTTI_INLINE int Tutti_remake_darray(int size, int rank, int ndims, const int *gsizes, const MPI_Count *wide_gsizes,
                                     const int *distribs, const int *dargs, const int *psizes, int order,
                                     MPI_Datatype old, MPI_Datatype *type)
{
    int i, done = 1, error = PMPI_Type_free(type);
    for (i = 0; i < ndims && !error; i++) {
        int d = order == MPI_ORDER_C ? ndims - 1 - i : i;
        int coordinate = rank / (order == MPI_ORDER_C ? done : size / done / psizes[d]) % psizes[d];
        int darg = dargs[d] == TUTTI_DARG_DEFAULT ? (int)TUTTI_DARG_OF_ABI : dargs[d];
        MPI_Count gsize = gsizes ? gsizes[d] : wide_gsizes[d];
        MPI_Datatype row = i ? *type : old;
        if (dargs[d] == TUTTI_DARG_OF_ABI && distribs[d] != MPI_DISTRIBUTE_NONE)
            error = Tutti_blocks_of_19(gsize, psizes[d], coordinate, row, type);
        else
            error = Tutti_PMPI_Type_create_darray_c(psizes[d], coordinate, 1, &gsize, distribs + d, &darg, psizes + d,
                                                    order, row, type);
        if (i)
            PMPI_Type_free(&row);
        done *= psizes[d];
    }
    return error;
}

TUTTI_INLINE void Tutti_translate_contents(MPI_Datatype type, int *given)
{
    int *volatile integers = given; /* or gcc warns of the bounds of an array that is for another combiner */
    MPI_Count count, other, i;
    int combiner;
    if (PMPI_Type_get_envelope_c(type, &count, &other, &other, &other, &combiner) || combiner != MPI_COMBINER_DARRAY)
        return;
    /* The third integer is ndims, and the last are the dargs, the psizes and the order. */
    for (i = count - 1 - 2 * integers[2]; i < count - 1 - integers[2]; i++)
        if (integers[i] == TUTTI_DARG_OF_ABI || integers[i] == TUTTI_DARG_19)
            integers[i] = integers[i] == TUTTI_DARG_19 ? (int)TUTTI_DARG_OF_ABI : TUTTI_DARG_DEFAULT;
}

#define TUTTI_DARRAY(name, gsize_type, narrow, wide, is_profiled)                                                   \
    TUTTI_IN_FRONT int name(int size, int rank, int ndims, const gsize_type gsizes[], const int distribs[],         \
                            const int dargs[], const int psizes[], int order, MPI_Datatype old, MPI_Datatype *type) \
    {                                                                                                               \
        int passed[ndims > 0 ? ndims : 1];                                                                          \
        int is_inexact = dargs && Tutti_translate_dargs(ndims, distribs, dargs, is_profiled, passed);               \
        int error = Tutti_##name(size, rank, ndims, gsizes, distribs, dargs && ndims > 0 ? passed : dargs, psizes,  \
                                 order, old, type);                                                                 \
        if (error || !is_inexact)                                                                                   \
            return error;                                                                                           \
        return Tutti_remake_darray(size, rank, ndims, narrow, wide, distribs, dargs, psizes, order, old, type);     \
    }
TUTTI_DARRAY(MPI_Type_create_darray, int, gsizes, 0, 0)
TUTTI_DARRAY(MPI_Type_create_darray_c, MPI_Count, 0, gsizes, 0)
TUTTI_DARRAY(PMPI_Type_create_darray, int, gsizes, 0, TUTTI_IS_PROFILED(MPI_Type_create_darray))
TUTTI_DARRAY(PMPI_Type_create_darray_c, MPI_Count, 0, gsizes, TUTTI_IS_PROFILED(MPI_Type_create_darray_c))

#define TUTTI_CONTENTS(name, is_profiled, is_wide_profiled)                                                         \
    TUTTI_IN_FRONT int name(MPI_Datatype type, int max_integers, int max_addresses, int max_types, int integers[],  \
                            MPI_Aint addresses[], MPI_Datatype types[])                                             \
    {                                                                                                               \
        int error = Tutti_##name(type, max_integers, max_addresses, max_types, integers, addresses, types);         \
        if (!error && !(is_profiled))                                                                               \
            Tutti_translate_contents(type, integers);                                                               \
        return error;                                                                                               \
    }                                                                                                               \
    TUTTI_IN_FRONT int name##_c(MPI_Datatype type, MPI_Count max_integers, MPI_Count max_addresses,                 \
                                MPI_Count max_counts, MPI_Count max_types, int integers[], MPI_Aint addresses[],    \
                                MPI_Count counts[], MPI_Datatype types[])                                           \
    {                                                                                                               \
        int error = Tutti_##name##_c(type, max_integers, max_addresses, max_counts, max_types, integers, addresses, \
                                     counts, types);                                                                \
        if (!error && !(is_wide_profiled))                                                                          \
            Tutti_translate_contents(type, integers);                                                               \
        return error;                                                                                               \
    }
TUTTI_CONTENTS(MPI_Type_get_contents, 0, 0)
TUTTI_CONTENTS(PMPI_Type_get_contents, TUTTI_IS_PROFILED(MPI_Type_get_contents),
               TUTTI_IS_PROFILED(MPI_Type_get_contents_c))
#endif
