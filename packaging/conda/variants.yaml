# The oldest glibc that the package runs on, and the compilers.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
c_compiler_version: ["14"]
fortran_compiler_version: ["14"]
