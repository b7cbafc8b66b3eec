# libmpi.a, with the standard ABI. It is one object: so no constructor is left out, and the inner names can be local.

# These take the place of the files of the same names in `common`.
file(GLOB static_sources CONFIGURE_DEPENDS src/base/static/*.c)
add_library(static_parts OBJECT ${static_sources})
target_compile_definitions(static_parts PRIVATE INSTALL_PREFIX="${CMAKE_INSTALL_PREFIX}")

set(section tutti_code)
target_compile_definitions(static_parts PRIVATE STATIC_SECTION="${section}")
set_property(SOURCE src/launcher/program/abi_detection.c APPEND PROPERTY COMPILE_DEFINITIONS STATIC_SECTION="${section}")

set(archive ${PROJECT_BINARY_DIR}/lib/libmpi.a)
set(objects $<TARGET_OBJECTS:internals_standard> $<TARGET_OBJECTS:static_parts>)
# The priority 100 makes the library's constructors run before all of the program's, and its destructors after.
add_custom_command(OUTPUT ${archive}
                   COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--force-group-allocation,--build-id=none -o tutti.o
                           ${objects} $<TARGET_FILE:common> $<FILTER:${sodium},INCLUDE,[.]a$>
                   COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=MPI* --keep-global-symbol=PMPI*
                           --keep-global-symbol=tutti_* --localize-hidden
                           --rename-section .text=${section} --rename-section .text.unlikely=${section}
                           --rename-section .init_array=.init_array.00100 --rename-section .fini_array=.fini_array.00100
                           tutti.o
                   COMMAND ${CMAKE_AR} rcs ${archive} tutti.o
                   DEPENDS ${objects} internals_standard static_parts common COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(mpi_static ALL DEPENDS ${archive})
install(FILES ${archive} DESTINATION lib)
