# The commands in bin/, and the module that points other MPIs' programs at Tutti.

pkg_check_modules(libevent REQUIRED IMPORTED_TARGET libevent_core)

file(GLOB_RECURSE launcher_sources CONFIGURE_DEPENDS src/launcher/*.c src/checkpoint/*.c)
list(FILTER launcher_sources EXCLUDE REGEX "/main\\.c$|/redirect/")
list(APPEND launcher_sources src/launcher/redirect/boundary.c src/launcher/redirect/environment.c
     src/launcher/redirect/search.c)
set(page ${PROJECT_SOURCE_DIR}/src/launcher/monitor/page.html)
set_source_files_properties(src/launcher/monitor/page.c PROPERTIES OBJECT_DEPENDS ${page}
                            COMPILE_DEFINITIONS PAGE_TEMPLATE="${page}")
add_library(launcher STATIC ${launcher_sources})
target_link_libraries(launcher PUBLIC common PkgConfig::libevent ${CMAKE_DL_LIBS})

add_executable(mpiexec src/launcher/root/main.c)
target_link_libraries(mpiexec PRIVATE launcher)
target_link_options(mpiexec PRIVATE "LINKER:--export-dynamic-symbol=MPIR_*") # debuggers find these even after strip
target_link_options(mpiexec PRIVATE -static-libgcc LINKER:-z,now) # 3% of the row "start and finish"
add_dependencies(mpiexec redirect)

# Every program of a job loads this, whatever its C library. So it names no symbol version, and calls only what its
# source says. Its dlopen needs the optimiser for a tail call.
file(GLOB redirect_sources CONFIGURE_DEPENDS src/launcher/redirect/*.c)
add_library(redirect MODULE ${redirect_sources})
set_target_properties(redirect PROPERTIES PREFIX tutti- LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${redirect_folder})
target_compile_options(redirect PRIVATE -O2 -ffreestanding -fno-stack-protector -fno-unwind-tables -U_FORTIFY_SOURCE
                       -fno-sanitize=all)
target_link_options(redirect PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,initfirst,-z,noseparate-code,--no-as-needed)
target_link_libraries(redirect PRIVATE -l:libdl.so.2 gcc) # before glibc 2.34, dlsym is there

add_executable(load-check src/launcher/redirect/load_check/main.c)
target_link_libraries(load-check PRIVATE -Wl,--no-as-needed,-z,now mpi_standard)
set_target_properties(load-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tutti
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/..)
configure_file(src/launcher/redirect/apptainer.sh lib/tutti/apptainer.sh COPYONLY)

add_executable(tutti src/cli/main.c src/cli/exec.c src/cli/info.c src/cli/server.c src/transport/core/card.c
               src/gpu/survey.c)
target_sources(tutti PRIVATE src/cli/checkpoint.c src/cli/restart.c src/cli/ps/ps.c src/cli/ps/ps_jobs.c src/cli/ps/ps_ranks.c)
target_link_libraries(tutti PRIVATE launcher)
target_link_options(tutti PRIVATE LINKER:--as-needed)
add_dependencies(tutti redirect)

file(GLOB doctor_sources CONFIGURE_DEPENDS src/cli/doctor/*.c)
target_sources(tutti PRIVATE ${doctor_sources})
add_executable(doctor-probe src/cli/doctor/probe/main.c src/cli/doctor/probe/speed.c src/cli/doctor/probe/survey.c
               src/cli/doctor/probe/imaging.c src/gpu/survey.c)
target_link_libraries(doctor-probe PRIVATE mpi_standard launcher)
target_link_options(doctor-probe PRIVATE LINKER:--as-needed)
set_target_properties(doctor-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tutti
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/..)

function(add_wrapper name language compiler)
    add_executable(${name} src/cli/wrapper.c)
    target_compile_definitions(${name} PRIVATE LANGUAGE="${language}" COMPILER="${compiler}")
    target_link_libraries(${name} PRIVATE common)
endfunction()
add_wrapper(mpicc CC cc)
add_wrapper(mpicxx CXX c++)

# Those run on the target. A cross build also gets wrappers that run where it is built, named as its compiler is.
function(add_cross_wrapper name language compiler)
    set(sources src/cli/wrapper.c src/base/diagnostic.c src/base/memory.c src/base/reason.c src/base/text.c
                src/base/tree.c)
    set(wrapper ${PROJECT_BINARY_DIR}/bin/${CMAKE_LIBRARY_ARCHITECTURE}-${name})
    add_custom_command(OUTPUT ${wrapper} DEPENDS ${sources} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM
                       COMMAND_EXPAND_LISTS
                       COMMAND cc -Isrc -D_GNU_SOURCE -DTUTTI_VERSION="${PROJECT_VERSION}" -DLANGUAGE="${language}"
                               "-DCOMPILER=\"${compiler}\"" "$<$<BOOL:${CMAKE_SYSROOT}>:-DSYSROOT=\"${CMAKE_SYSROOT}\">"
                               ${sources} -ldl -o ${wrapper})
    add_custom_target(cross_${name} ALL DEPENDS ${wrapper})
    install(PROGRAMS ${wrapper} DESTINATION bin)
endfunction()
if(CMAKE_CROSSCOMPILING)
    add_cross_wrapper(mpicc CC ${CMAKE_C_COMPILER})
    add_cross_wrapper(mpicxx CXX ${CMAKE_LIBRARY_ARCHITECTURE}-g++)
endif()

function(add_second_name target name)
    add_link(${target} bin ${name})
endfunction()
foreach(name mpirun mpiexec.hydra orterun)
    add_second_name(mpiexec ${name})
endforeach()
add_second_name(mpicxx mpic++)

install(TARGETS mpiexec tutti mpicc mpicxx DESTINATION bin)
install(TARGETS doctor-probe load-check DESTINATION lib/tutti)
install(FILES src/launcher/redirect/apptainer.sh DESTINATION lib/tutti)
install(TARGETS redirect DESTINATION ${redirect_folder})

# Installing again keeps what the site has written in its file.
configure_file(etc/tutti.conf etc/tutti.conf COPYONLY)
install(CODE "
    if(NOT EXISTS \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/etc/tutti.conf\")
        file(INSTALL \"${PROJECT_SOURCE_DIR}/etc/tutti.conf\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/etc\")
    endif()")
