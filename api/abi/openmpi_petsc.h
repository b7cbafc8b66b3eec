/* PETSc's headers demand the version of the MPI that it was built with, though the ABI is all that it needs. They
 * include this file again, so these macros exist only after them. */
#if defined(PETSC_HAVE_OMPI_MAJOR_VERSION)
#define OMPI_MAJOR_VERSION PETSC_HAVE_OMPI_MAJOR_VERSION
#define OMPI_MINOR_VERSION PETSC_HAVE_OMPI_MINOR_VERSION
#define OMPI_RELEASE_VERSION PETSC_HAVE_OMPI_RELEASE_VERSION
#elif defined(PETSC_HAVE_OPENMPI)
#define OMPI_MAJOR_VERSION PETSC_PKG_OPENMPI_VERSION_MAJOR
#define OMPI_MINOR_VERSION PETSC_PKG_OPENMPI_VERSION_MINOR
#define OMPI_RELEASE_VERSION PETSC_PKG_OPENMPI_VERSION_SUBMINOR
#endif
