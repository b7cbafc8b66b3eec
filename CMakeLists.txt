cmake_minimum_required(VERSION 3.20)
project(Tutti VERSION 0.1.0 DESCRIPTION "MPI library and launcher" LANGUAGES C)

set(possible_abis standard mpich)
if(CMAKE_SIZEOF_VOID_P EQUAL 8) # api/constants.txt has the size of Open MPI's status only for 64 bits
    list(APPEND possible_abis openmpi)
endif()
set(TUTTI_ABIS ${possible_abis} CACHE STRING "The ABIs to build a library for")
foreach(abi ${TUTTI_ABIS})
    if(NOT abi IN_LIST possible_abis)
        message(FATAL_ERROR "TUTTI_ABIS has '${abi}', but the ABIs for this processor are: ${possible_abis}")
    endif()
endforeach()
set(TUTTI_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")
option(TUTTI_FORTRAN "Build the Fortran bindings, if there is a compiler" ON)
option(TUTTI_MINIMAL "Leave out Fortran, hwloc and libfabric" ${CMAKE_CROSSCOMPILING})
option(TUTTI_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installed one, so that the tests run what users get.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 TUTTI_VERSION="${PROJECT_VERSION}")
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wmissing-prototypes;-Wstrict-prototypes;-Wvla>"
                    -ffp-contract=off
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= $<$<BOOL:${TUTTI_WERROR}>:-Werror>)
if(TUTTI_MINIMAL) # The linker then drops all that only checkpoints call.
    add_compile_definitions(WITHOUT_CHECKPOINTS WITHOUT_DESCRIPTORS WITHOUT_GPUS)
    add_compile_options(-ffunction-sections)
    add_link_options(LINKER:--gc-sections)
endif()
if(TUTTI_SANITIZE)
    add_compile_options(-O1 -g1 -fsanitize=${TUTTI_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # ThreadSanitizer ignores fences, and gcc warns of each. Those here order memory between processes, not threads.
    add_compile_options($<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
    add_link_options(-fsanitize=${TUTTI_SANITIZE})
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm")
    add_compile_options(-funwind-tables) # off by default there; reports find a call's site by unwinding
endif()
include_directories(src)

find_package(PkgConfig REQUIRED)

# For a library that is loaded on demand, so that only its headers are needed. Sets NAME_FOUND, or defines WITHOUT_NAME.
macro(find_optional name module)
    if(TUTTI_MINIMAL)
        set(${name}_FOUND FALSE)
    else()
        pkg_check_modules(${name} ${module})
    endif()
    if(${name}_FOUND)
        include_directories(${${name}_INCLUDE_DIRS})
    else()
        add_compile_definitions(WITHOUT_$<UPPER_CASE:${name}>)
    endif()
endmacro()
find_optional(hwloc hwloc>=2.1)
find_optional(libfabric libfabric>=1.9)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
find_library(sodium libsodium.a REQUIRED)
if(NOT sodium MATCHES "[.]a$")
    add_compile_definitions(SHARED_SODIUM)
endif()

# What the library and the commands share. It knows nothing of an ABI.
file(GLOB_RECURSE common_sources CONFIGURE_DEPENDS src/base/*.c src/net/*.c src/job/*.c src/names/*.c src/bootstrap/*.c)
list(FILTER common_sources EXCLUDE REGEX "/base/static/")
add_library(common STATIC ${common_sources})
target_link_libraries(common PUBLIC Threads::Threads ${sodium} ${CMAKE_DL_LIBS})

include(cmake/library.cmake)
include(cmake/static.cmake)
include(cmake/commands.cmake)
include(cmake/fortran.cmake)
include(cmake/share.cmake)
include(cmake/package.cmake)
include(cmake/tests.cmake)
include(cmake/fuzz.cmake)
include(cmake/next-wire.cmake)
