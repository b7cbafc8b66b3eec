# The Fortran library of each ABI, and the modules for programs that are compiled against the standard one.

if(TUTTI_MINIMAL OR NOT TUTTI_FORTRAN)
    return()
endif()
include(CheckLanguage)
check_language(Fortran)
if(NOT CMAKE_Fortran_COMPILER)
    return()
endif()
enable_language(Fortran)

file(GLOB fortran_c_sources CONFIGURE_DEPENDS src/bindings/fortran/*.c)
set(f08_parts ${PROJECT_SOURCE_DIR}/api/fortran/f08_parts.f90)

function(add_fortran_library abi name version folder)
    set(generated ${PROJECT_BINARY_DIR}/generated/${abi}/fortran)
    set(sources ${generated}/basics.f90 ${f08_parts} $<$<STREQUAL:${abi},standard>:${generated}/modules.f90>)
    add_custom_command(OUTPUT ${generated}/stamp
                       BYPRODUCTS ${generated}/wrappers.c ${generated}/basics.f90 ${generated}/modules.f90 ${generated}/mpif.h
                       COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/api/generator/generate_fortran.py ${abi}
                               ${CMAKE_SIZEOF_VOID_P} ${generated}
                       COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
                       DEPENDS ${chapters} ${generator_inputs} api/fortran/overrides.api)
    add_custom_target(generate_fortran_${abi} DEPENDS ${generated}/stamp)
    set_source_files_properties(${generated}/wrappers.c PROPERTIES COMPILE_OPTIONS "-O1;-g0;-Wno-unused-parameter")

    add_library(mpifort_${abi} SHARED ${fortran_c_sources} ${generated}/wrappers.c ${sources})
    add_dependencies(mpifort_${abi} generate_fortran_${abi} generate_${abi})
    target_compile_definitions(mpifort_${abi} PRIVATE $<$<COMPILE_LANGUAGE:C>:ABI_HEADER="abi/${abi}.h">)
    target_compile_options(mpifort_${abi} PRIVATE $<$<COMPILE_LANGUAGE:Fortran>:-ffree-line-length-none -w>)
    target_link_libraries(mpifort_${abi} PUBLIC mpi_${abi} PRIVATE common ${CMAKE_DL_LIBS})
    target_link_options(mpifort_${abi} PRIVATE LINKER:--as-needed,--exclude-libs,ALL)
    set_target_properties(mpifort_${abi} PROPERTIES Fortran_MODULE_DIRECTORY ${generated} LINKER_LANGUAGE C
                          Fortran_PREPROCESS OFF BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN)
    place_library(mpifort_${abi} ${name} ${version} ${folder} ${ARGN})
endfunction()

add_fortran_library(standard mpifort_abi 1 lib)
if(mpich IN_LIST TUTTI_ABIS)
    add_fortran_library(mpich mpifort 12 lib/tutti/mpich libmpichfort.so.12 libmpifort.so.0)
endif()
if(openmpi IN_LIST TUTTI_ABIS)
    add_fortran_library(openmpi mpi_mpifh 40 lib/tutti/openmpi libmpi_usempi_ignore_tkr.so.40 libmpi_usempif08.so.40)
endif()

foreach(file mpif.h mpi.mod mpi_f08.mod)
    file(CREATE_LINK ../generated/standard/fortran/${file} ${PROJECT_BINARY_DIR}/include/${file} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/generated/standard/fortran/${file} DESTINATION include)
endforeach()

add_wrapper(mpifort FC gfortran)
# Under mpif.h, one procedure takes buffers of many types. The record tells the library of flags that change kinds.
set(fortran_flags "-fallow-argument-mismatch -frecord-gcc-switches")
target_compile_definitions(mpifort PRIVATE IS_FORTRAN FORTRAN_FLAGS="${fortran_flags}")
install(TARGETS mpifort DESTINATION bin)
add_second_name(mpifort mpif90)
add_second_name(mpifort mpif77)
add_pkg_config(${fortran_flags} "-lmpifort_abi -lmpi_abi" mpi-fort)
