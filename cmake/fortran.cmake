# The Fortran library of each ABI, with the modules for this compiler and their sources for others.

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
set(module_sources basics.f90 f08_parts.f90 mpi.f90 mpi_f08.f90)
set(module_files mpi.mod mpi_f08.mod mpi_ext.mod mpi_f08_ext.mod)

# Under mpif.h, one procedure takes buffers of many types. The record tells the library of flags that change kinds.
set(gfortran_flags "-fallow-argument-mismatch -frecord-gcc-switches")
if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
    set(fortran_flags ${gfortran_flags})
elseif(CMAKE_Fortran_COMPILER_ID STREQUAL LLVMFlang)
    list(APPEND module_files mpi_f08_types.mod mpi_f08_compile_constants.mod mpi_f08_link_constants.mod mpi_f08_callbacks.mod)
else()
    message(FATAL_ERROR "Tutti's Fortran needs gfortran or LLVM's flang, not ${CMAKE_Fortran_COMPILER}; set FC, or -DTUTTI_FORTRAN=OFF")
endif()
string(REGEX MATCH "^[A-Za-z]+ [0-9]+" fortran_identity "${CMAKE_Fortran_COMPILER_ID} ${CMAKE_Fortran_COMPILER_VERSION}")
if(fortran_identity STREQUAL "LLVMFlang 19") # as in the script below
    string(APPEND CMAKE_Fortran_FLAGS " -mmlir -allow-assumed-rank")
endif()
configure_file(src/cli/fortran-compiler.in lib/tutti/fortran/compiler @ONLY)
install(PROGRAMS ${PROJECT_BINARY_DIR}/lib/tutti/fortran/compiler DESTINATION lib/tutti/fortran)

function(add_fortran_library abi name version folder)
    set(generated ${PROJECT_BINARY_DIR}/generated/${abi}/fortran)
    set(sources ${module_sources} prebuilt.f90)
    list(TRANSFORM sources PREPEND ${generated}/)
    add_custom_command(OUTPUT ${generated}/stamp
                       BYPRODUCTS ${generated}/wrappers.c ${generated}/mpif.h ${generated}/mpif-ext.h ${sources}
                       COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/api/generator/generate_fortran.py ${abi}
                               ${CMAKE_SIZEOF_VOID_P} ${generated}
                       COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
                       DEPENDS ${chapters} ${generator_inputs} ${extensions} api/fortran/overrides.api
                               api/fortran/f08_parts.f90)
    add_custom_target(generate_fortran_${abi} DEPENDS ${generated}/stamp)
    set_source_files_properties(${generated}/wrappers.c PROPERTIES COMPILE_OPTIONS "-O1;-g0;-Wno-unused-parameter")

    add_library(mpifort_${abi} SHARED ${fortran_c_sources} ${generated}/wrappers.c ${sources})
    add_dependencies(mpifort_${abi} generate_fortran_${abi} generate_${abi})
    target_compile_definitions(mpifort_${abi} PRIVATE $<$<COMPILE_LANGUAGE:C>:ABI_HEADER="abi/${abi}.h">)
    get_target_property(options mpifort_${abi} COMPILE_OPTIONS)
    list(TRANSFORM options REPLACE ".+" "$<$<NOT:$<COMPILE_LANG_AND_ID:Fortran,LLVMFlang>>:\\0>" REGEX "^-(f|Werror)")
    set_property(TARGET mpifort_${abi} PROPERTY COMPILE_OPTIONS ${options} $<$<COMPILE_LANGUAGE:Fortran>:-w>)
    target_link_libraries(mpifort_${abi} PUBLIC mpi_${abi} PRIVATE common ${CMAKE_DL_LIBS})
    target_link_options(mpifort_${abi} PRIVATE LINKER:--as-needed,--exclude-libs,ALL)
    set_target_properties(mpifort_${abi} PROPERTIES Fortran_MODULE_DIRECTORY ${generated} LINKER_LANGUAGE C
                          Fortran_PREPROCESS OFF BUILD_RPATH_USE_ORIGIN ON INSTALL_RPATH $ORIGIN)
    place_library(mpifort_${abi} ${name} ${version} ${folder} ${ARGN})

    foreach(file mpif.h mpif-ext.h ${module_files})
        place_generated(${generated}/${file} ${include_folder_${abi}})
    endforeach()
    foreach(file ${module_sources})
        place_generated(${generated}/${file} lib/tutti/fortran/${abi})
    endforeach()
    add_pkg_config(${abi} ${folder} "${fortran_flags}" "mpifort;mpi" mpi-fort ${fortran_packages_${abi}})
endfunction()

add_fortran_library(standard mpifort_abi 1 lib)
if(mpich IN_LIST TUTTI_ABIS)
    add_fortran_library(mpich mpifort 12 lib/tutti/mpich libmpichfort.so.12 libmpifort.so.0)
endif()
if(openmpi IN_LIST TUTTI_ABIS)
    add_fortran_library(openmpi mpi_mpifh 40 lib/tutti/openmpi libmpi_usempi_ignore_tkr.so.40 libmpi_usempif08.so.40)
endif()

# By its plain name if that finds it, since the tree may move to a host that has it elsewhere.
cmake_path(GET CMAKE_Fortran_COMPILER FILENAME compiler)
string(REGEX REPLACE "^f95$" gfortran compiler ${compiler})
find_program(fortran_in_path ${compiler} NO_CMAKE_SYSTEM_PATH)
if(NOT fortran_in_path)
    set(compiler ${CMAKE_Fortran_COMPILER})
endif()
add_wrapper(mpifort FC ${compiler})
target_compile_definitions(mpifort PRIVATE IS_FORTRAN)
install(TARGETS mpifort DESTINATION bin)
add_second_name(mpifort mpif90)
add_second_name(mpifort mpif77)
