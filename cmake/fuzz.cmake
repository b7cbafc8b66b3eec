# The fuzz targets in tests/fuzz/, as one program. It has libFuzzer if TUTTI_SANITIZE includes clang's fuzzer-no-link.

if(CMAKE_CROSSCOMPILING)
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS tests/fuzz/*.c)
if(NOT libfabric_FOUND)
    list(FILTER sources EXCLUDE REGEX "/fabric\\.c$")
endif()
file(GLOB ps_sources CONFIGURE_DEPENDS src/cli/ps/*.c)
add_test_program(fuzz ${PROJECT_SOURCE_DIR}/tests/fuzz/main.c programs/fuzz internals_standard launcher)
target_sources(fuzz PRIVATE ${sources} ${ps_sources})
set_target_properties(fuzz PROPERTIES OUTPUT_NAME fuzz)
add_dependencies(fuzz mpi_standard) # the ELF target reads it

foreach(source ${sources})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(STRINGS ${source} mocks REGEX "^MOCK\\(")
    list(TRANSFORM mocks REPLACE "^MOCK.([a-z0-9_]+).*" "LINKER:--wrap=\\1")
    target_link_options(fuzz PRIVATE ${mocks})

    file(STRINGS ${source} names REGEX "^FUZZ_TARGET\\(")
    list(TRANSFORM names REPLACE "^FUZZ_TARGET.([a-z_]+).*" "\\1")
    foreach(name ${names})
        register_test(fuzz/${name} ${source} "unit;sample" $<TARGET_FILE:fuzz> ${name})
    endforeach()
endforeach()

if(TUTTI_SANITIZE MATCHES fuzzer-no-link)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a
                    OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE)
    target_compile_definitions(fuzz PRIVATE WITH_LIBFUZZER)
    target_link_libraries(fuzz PRIVATE ${libfuzzer} stdc++)
endif()
