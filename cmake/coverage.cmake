# Included by `make coverage`, through CMAKE_PROJECT_INCLUDE: counts how often each line runs.

add_compile_options(-O1 -fprofile-arcs -ftest-coverage)
add_link_options(--coverage)
# gcc would write the counts before each execve. In the child of a vfork, that ends the parent's counting.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-fno-builtin-execve>)

# Agents, and ranks that fail, leave by _exit, which would drop their counts.
add_library(counted_exit OBJECT tests/counted_exit.c)
set_target_properties(counted_exit PROPERTIES POSITION_INDEPENDENT_CODE ON)
function(finish_coverage)
    target_link_libraries(common INTERFACE $<TARGET_OBJECTS:counted_exit> -Wl,--wrap=_exit)
    add_dependencies(common counted_exit)
    target_compile_options(redirect PRIVATE -fno-profile-arcs -fno-test-coverage) # it runs before the C library can write
endfunction()
cmake_language(DEFER CALL finish_coverage)
