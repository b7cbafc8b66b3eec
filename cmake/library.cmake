# The library, compiled once for each ABI. `internals_ABI` is its objects, for unit tests; `mpi_ABI` is what users load.

set(library_folders object datatype transport message collective observe comm window file dynamic runtime tools bindings)
list(TRANSFORM library_folders REPLACE ".+" "src/\\0/*.c")
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ${library_folders})
list(FILTER library_sources EXCLUDE REGEX "/bindings/fortran/")
if(TUTTI_MINIMAL)
    list(APPEND library_sources ${PROJECT_SOURCE_DIR}/src/gpu/none.c)
else()
    file(GLOB check_sources CONFIGURE_DEPENDS src/check/*.c)
    list(APPEND library_sources ${check_sources} ${PROJECT_SOURCE_DIR}/src/trace/trace.c)
    set_property(SOURCE ${check_sources} src/job/finding.c src/job/finding_wire.c src/base/source_line.c
                 src/runtime/profile_details.c src/job/details.c src/message/core/lateness.c
                 src/message/inspect/leftovers.c src/message/core/origin.c src/message/core/race.c
                 src/collective/argument_check.c src/collective/pair_check.c APPEND PROPERTY COMPILE_OPTIONS -Os)
    set(gpu_sources copy cuda ipc pool presence watch)
    list(TRANSFORM gpu_sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/gpu/\\0.c")
    list(APPEND library_sources ${gpu_sources})
    # An empty library (src/gpu/watch.c).
    set(bookmark ${PROJECT_BINARY_DIR}/lib/tutti/bookmark.so)
    add_custom_command(OUTPUT ${bookmark} VERBATIM
                       COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -Wl,-s,--build-id,-z,noseparate-code,-z,noexecstack
                               -xc /dev/null -o ${bookmark})
    add_custom_target(bookmark DEPENDS ${bookmark})
    install(FILES ${bookmark} DESTINATION lib/tutti)
endif()
if(NOT libfabric_FOUND)
    list(FILTER library_sources EXCLUDE REGEX "/transport/fabric/fabric_[a-z]+\\.c$")
endif()
if(TUTTI_MINIMAL) # tests/tree/sizes.sh has its budget. What messages pass through stays fast.
    set(arguments_tree/sizes minimal)
    list(FILTER library_sources EXCLUDE REGEX "/(runtime|message|window|file)/checkpoint\\.c$|/profile_details\\.c$|/replaced_files\\.c$")
    set(cold_sources ${library_sources} ${common_sources})
    set(folders "bootstrap|comm|dynamic|file|job|names|net|object|runtime|tools|window|transport/connect|message/inspect")
    string(JOIN | files "base/(call_site|cpus|diagnostic|lines|process|profile|reason|serial|settings|text|tree)"
           "datatype/(array|construct|external|fortran|layout|query|recipe|shape|signature)"
           "message/(messages|vote|core/external_peers|core/loss|p2p/generalized|p2p/revoke|p2p/stall)"
           "transport/(deaths|survivor_counts)"
           "collective/(argument_check|hosts|inter|member_groups|mismatch)")
    list(FILTER cold_sources INCLUDE REGEX "/src/((${folders})/[^/]*/?[^/]*|(${files})\\.c)$")
    list(FILTER cold_sources EXCLUDE REGEX "/src/net/(cipher|events|record|record_socket)\\.c$")
else() # What starts, joins and ends jobs, or sets something up once.
    set(cold_sources ${library_sources} ${common_sources})
    set(folders "bootstrap|dynamic|job|names|runtime|tools|transport/connect|message/inspect")
    string(JOIN | files "base/(cpus|diagnostic|lines|reason|serial|settings|text|tree)" "datatype/(array|fortran)"
           "object/(error_code|info)" "comm/intercomm" "file/(control|open)" "collective/mismatch" "message/vote"
           "transport/fabric/fabric_(device|endpoint)")
    list(FILTER cold_sources INCLUDE REGEX "/src/((${folders})/.*|(${files})\\.c)$")
    list(FILTER cold_sources EXCLUDE REGEX "/src/runtime/environment\\.c$") # MPI_Wtime
endif()
set_property(SOURCE ${cold_sources} APPEND PROPERTY COMPILE_OPTIONS -Os)
# Observed calls reach their thread's state without __tls_get_addr (rows "call: ..."). Before 2.40, glibc's way to do
# that may overwrite vector registers.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND NOT TUTTI_MINIMAL)
    set_property(SOURCE src/base/call.c src/observe/hook.c src/observe/traffic.c src/trace/trace.c
                 APPEND PROPERTY COMPILE_OPTIONS -mtls-dialect=gnu2 -mgeneral-regs-only)
endif()
file(GLOB chapters CONFIGURE_DEPENDS api/chapters/*.api)
file(GLOB generator_inputs CONFIGURE_DEPENDS api/constants.txt api/*.h api/abi/*.h api/generator/*.py)
set(extensions ${PROJECT_SOURCE_DIR}/src/bindings/extensions.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${extensions})

# What makefiles that were written for MPICH or Open MPI say after -l.
set(link_names_mpi mpi mpich mpicxx mpichcxx mpi_cxx mpi++)
set(link_names_mpifort mpifort mpichfort mpichf90 fmpich mpif77 mpif90 mpi_f77 mpi_f90 mpi_mpifh mpi_usempi
                       mpi_usempi_ignore_tkr mpi_usempif08)

function(add_link target folder name)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/${folder}/${name} DESTINATION ${folder})
endfunction()

function(place_generated file folder)
    cmake_path(GET file FILENAME name)
    file(RELATIVE_PATH relative ${PROJECT_BINARY_DIR}/${folder} ${file})
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    file(CREATE_LINK ${relative} ${PROJECT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
    install(FILES ${file} DESTINATION ${folder})
endfunction()

set(include_folder_standard include)
set(include_folder_mpich lib/tutti/mpich/include)
set(include_folder_openmpi lib/tutti/openmpi/include)

# What a distribution's pkg-config files, such as HDF5's, name after `Requires:`.
set(packages_mpich mpich)
set(packages_openmpi ompi ompi-c ompi-cxx)
set(fortran_packages_openmpi ompi-fort)

# Further arguments are the files' names. The flags are those of src/cli/wrapper.c.
function(add_pkg_config abi folder compile_flags libraries)
    set(include_folder ${include_folder_${abi}})
    string(REGEX REPLACE "[^/]+" .. to_prefix ${folder}/pkgconfig)
    list(TRANSFORM libraries PREPEND -l)
    if(abi STREQUAL standard)
        list(TRANSFORM libraries APPEND _abi)
        set(link_flags "-Wl,-rpath,\${libdir}")
    else()
        string(JOIN " " link_flags "-Wl,-rpath,\${prefix}/${redirect_folder}" "-Wl,-rpath-link,\${libdir}"
               "-Wl,--library-path,\${libdir}" -Wl,--push-state,--no-as-needed,-ltutti_stubs,--pop-state)
    endif()
    list(JOIN libraries " " libraries)
    foreach(name ${ARGN})
        configure_file(cmake/tutti.pc.in ${folder}/pkgconfig/${name}.pc @ONLY)
        install(FILES ${PROJECT_BINARY_DIR}/${folder}/pkgconfig/${name}.pc DESTINATION ${folder}/pkgconfig)
    endforeach()
endfunction()

# A stub for each of these sonames (src/launcher/redirect/module.h). It needs the real library under a name that no other
# MPI has. The linker takes that name from an empty library without a soname.
set(redirect_folder lib/tutti/redirect)
function(add_stubs target folder real)
    file(RELATIVE_PATH relative /${redirect_folder} /${folder}/${real})
    add_link(${relative} ${redirect_folder} lib${target}.so)
    set(link ${CMAKE_C_COMPILER} -shared -nostdlib -Wl,--build-id,-z,noseparate-code -xc /dev/null)
    add_custom_command(OUTPUT lib${target}.so COMMAND ${link} -o lib${target}.so VERBATIM)
    # A Fortran stub also needs the C stub, which its DT_RPATH finds before LD_LIBRARY_PATH can offer another MPI.
    string(REPLACE mpifort_ mpi_ c_target ${target})
    if(NOT c_target STREQUAL target)
        set(c_stub ${PROJECT_BINARY_DIR}/${redirect_folder}/$<TARGET_SONAME_FILE_NAME:${c_target}>)
        set(c_stubs stubs_${c_target})
    endif()
    foreach(soname ${ARGN})
        set(stub ${PROJECT_BINARY_DIR}/${redirect_folder}/${soname})
        add_custom_command(OUTPUT ${stub} DEPENDS ${PROJECT_BINARY_DIR}/lib${target}.so ${c_stubs} VERBATIM
                           COMMAND ${link} -o ${stub} -Wl,-s,-soname,${soname},--no-as-needed -L. -l${target} -xnone ${c_stub}
                                   -Wl,--disable-new-dtags,-rpath,$ORIGIN)
        install(FILES ${stub} DESTINATION ${redirect_folder})
        add_link(${soname} ${redirect_folder} tutti-${soname})
        list(APPEND stubs ${stub})
        if(NOT folder STREQUAL lib) # linking with this makes a program need the stub, by its second name
            set(need ${PROJECT_BINARY_DIR}/${folder}/needs-${soname})
            add_custom_command(OUTPUT ${need} COMMAND ${link} -o ${need} -Wl,-s,-soname,tutti-${soname} VERBATIM)
            install(FILES ${need} DESTINATION ${folder})
            set_property(TARGET ${c_target} APPEND PROPERTY stub_needs needs-${soname})
            list(APPEND stubs ${need})
        endif()
    endforeach()
    add_custom_target(stubs_${target} DEPENDS ${stubs})
    add_dependencies(${target} stubs_${target})
endfunction()

# Further arguments are other sonames that the same ABI goes by.
function(place_library target name version folder)
    set(soname lib${name}.so.${version})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    install(TARGETS ${target} DESTINATION ${folder})
    add_custom_command(TARGET ${target} POST_BUILD VERBATIM
                       COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/cmake/weaken_imports.py $<TARGET_FILE:${target}>)
    string(REGEX MATCH "^[a-z]+" binding ${target})
    list(TRANSFORM link_names_${binding} REPLACE ".+" "lib\\0.so" OUTPUT_VARIABLE link_files)
    list(REMOVE_ITEM link_files lib${name}.so)
    foreach(alias ${ARGN} ${link_files})
        add_link(${soname} ${folder} ${alias})
    endforeach()
    add_stubs(${target} ${folder} ${soname} ${soname} ${ARGN})
endfunction()

function(add_mpi_library abi name version folder)
    set(generated ${PROJECT_BINARY_DIR}/generated/${abi})
    list(TRANSFORM chapters REPLACE ".*/(.*)\\.api" "${generated}/\\1.c" OUTPUT_VARIABLE entry_points)
    add_custom_command(OUTPUT ${generated}/stamp BYPRODUCTS ${generated}/mpi.h ${generated}/placeholders.h ${generated}/hooks.h
                                  ${generated}/functions.h ${entry_points}
                       COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/api/generator/generate.py ${abi} ${generated}
                               $<NOT:$<BOOL:${TUTTI_MINIMAL}>>
                       COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
                       DEPENDS ${chapters} ${generator_inputs})
    add_custom_target(generate_${abi} DEPENDS ${generated}/stamp)
    set_source_files_properties(${entry_points} PROPERTIES COMPILE_OPTIONS -Wno-unused-parameter)
    # These entry points are rarely called, or cost little beside their work. tests/tree/sizes.sh has the budget.
    foreach(chapter attributes errors fault_tolerance files gpus groups info names neighbors ports removed sessions spawn
                    tools topologies)
        set_property(SOURCE ${generated}/${chapter}.c APPEND PROPERTY COMPILE_OPTIONS -Os)
    endforeach()
    if(TUTTI_MINIMAL)
        set_property(SOURCE ${generated}/communicators.c ${generated}/datatypes.c ${generated}/windows.c
                     ${generated}/collectives.c ${generated}/partitioned.c APPEND PROPERTY COMPILE_OPTIONS -Os)
    endif()
    # Gathering a frame's fields in one register takes more instructions than storing each.
    set_property(SOURCE ${generated}/point_to_point.c APPEND PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)

    file(GLOB abi_sources CONFIGURE_DEPENDS src/abi/${abi}*.c)
    add_library(internals_${abi} OBJECT ${library_sources} ${abi_sources} ${entry_points})
    add_dependencies(internals_${abi} generate_${abi})
    if(TARGET bookmark)
        add_dependencies(internals_${abi} bookmark)
    endif()
    target_include_directories(internals_${abi} PUBLIC ${generated})
    target_compile_definitions(internals_${abi} PUBLIC ABI_HEADER="abi/${abi}.h")
    if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # Other linkers would leave calls between our own files indirect.
        target_compile_options(internals_${abi} PRIVATE -fno-plt)
    endif()
    target_link_libraries(internals_${abi} PUBLIC common ${CMAKE_DL_LIBS}) # not libm, which slows each start

    add_library(mpi_${abi} SHARED)
    target_link_libraries(mpi_${abi} PRIVATE internals_${abi})
    target_include_directories(mpi_${abi} INTERFACE ${generated})
    target_link_options(mpi_${abi} PRIVATE -static-libgcc LINKER:--as-needed,--exclude-libs,ALL,-z,nodelete
                       )
    file(STRINGS ${extensions} renamed REGEX "^RENAMED.${abi},")
    list(TRANSFORM renamed REPLACE ".*, (.*), (.*)\\)" "LINKER:--defsym=MPIX_\\1=PMPI_\\2,--defsym=PMPIX_\\1=PMPI_\\2")
    target_link_options(mpi_${abi} PRIVATE ${renamed})
    if(NOT TUTTI_SANITIZE)
        target_link_options(mpi_${abi} PRIVATE LINKER:-z,defs)
    endif()
    place_library(mpi_${abi} ${name} ${version} ${folder} ${ARGN})

    foreach(header mpi.h mpi-ext.h)
        place_generated(${generated}/${header} ${include_folder_${abi}})
    endforeach()
    add_pkg_config(${abi} ${folder} "" mpi tutti mpi mpi-c mpi-cxx ${packages_${abi}})
    if(NOT abi STREQUAL standard) # a linker script
        file(GENERATE OUTPUT ${folder}/libtutti_stubs.so CONTENT "INPUT($<JOIN:$<TARGET_PROPERTY:mpi_${abi},stub_needs>, >)\n")
        install(FILES ${PROJECT_BINARY_DIR}/${folder}/libtutti_stubs.so DESTINATION ${folder})
    endif()
endfunction()

add_mpi_library(standard mpi_abi 1 lib)
if(mpich IN_LIST TUTTI_ABIS)
    add_mpi_library(mpich mpi 12 lib/tutti/mpich libmpich.so.12 libmpi.so.0
                    libmpicxx.so.12 libmpichcxx.so.12 libmpicxx.so.0)
endif()
if(openmpi IN_LIST TUTTI_ABIS)
    add_mpi_library(openmpi mpi 40 lib/tutti/openmpi libmpi_cxx.so.40)
endif()
