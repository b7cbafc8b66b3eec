/* PETSc's headers demand the version of the MPI that it was built with, though the ABI is all that it needs. They
 * include this file again, so these macros exist only after them. */
#if defined(PETSC_HAVE_I_MPI_NUMVERSION)
#define I_MPI_NUMVERSION PETSC_HAVE_I_MPI_NUMVERSION
#elif defined(PETSC_HAVE_I_MPI)
#define I_MPI_NUMVERSION PETSC_PKG_I_MPI_NUMVERSION
#elif defined(PETSC_HAVE_MVAPICH2_NUMVERSION)
#define MVAPICH2_NUMVERSION PETSC_HAVE_MVAPICH2_NUMVERSION
#elif defined(PETSC_HAVE_MVAPICH2)
#define MVAPICH2_NUMVERSION PETSC_PKG_MVAPICH2_NUMVERSION
#elif defined(PETSC_HAVE_MPICH_NUMVERSION)
#define MPICH_NUMVERSION PETSC_HAVE_MPICH_NUMVERSION
#elif defined(PETSC_HAVE_MPICH)
#define MPICH_NUMVERSION                                                                 \
    (PETSC_PKG_MPICH_VERSION_MAJOR * 10000000 + PETSC_PKG_MPICH_VERSION_MINOR * 100000 + \
     PETSC_PKG_MPICH_VERSION_SUBMINOR * 1000)
#endif
