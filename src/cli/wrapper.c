/* mpicc, mpicxx and mpifort: run the compiler with the flags that find Tutti. The build defines LANGUAGE as "CC", "CXX"
 * or "FC", COMPILER as the default, and SYSROOT if that is a cross compiler which needs one. */
#include "base/abis.h"
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/words.h"
#include "bindings/fortran/kind_flags.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum command_part {
    THE_COMPILER = 1 << 0,
    COMPILE_FLAGS = 1 << 1,
    ARGUMENTS = 1 << 2,
    LINK_FLAGS = 1 << 3,
    INCLUDE_FOLDER = 1 << 4,
    LIBRARY_FOLDER = 1 << 5,
    LIBRARY_NAME = 1 << 6,
    VERSION = 1 << 7,
    PKG_CONFIG_FOLDER = 1 << 8,
    COMMAND = THE_COMPILER | COMPILE_FLAGS | ARGUMENTS | LINK_FLAGS,
};

/* What build systems ask MPICH's and Open MPI's wrappers, with one dash or two. */
static const struct query {
    const char *name;
    unsigned parts;
} queries[] = {
    {"-show", COMMAND},
    {"-showme", COMMAND},
    {"-link-info", COMMAND},
    {"-link_info", COMMAND},
    {"-compile-info", COMMAND & ~LINK_FLAGS},
    {"-compile_info", COMMAND & ~LINK_FLAGS},
    {"-showme:command", THE_COMPILER},
    {"-showme:compile", COMPILE_FLAGS},
    {"-show-compile-info", COMPILE_FLAGS},
    {"-showme:link", LINK_FLAGS},
    {"-show-link-info", LINK_FLAGS},
    {"-showme:incdirs", INCLUDE_FOLDER},
    {"-showme:libdirs", LIBRARY_FOLDER},
    {"-showme:libs", LIBRARY_NAME},
    {"-showme:version", VERSION},
    {"-showme:pkgconfig", PKG_CONFIG_FOLDER},
};

static struct words command;
static int first_shown;

static void add(const char *word)
{
    words_add(&command, word);
}

static const struct query *find_query(const char *argument)
{
    for (size_t i = 0; i < COUNT_OF(queries); i++)
        if (strcmp(argument + (strncmp(argument, "--", 2) == 0), queries[i].name) == 0)
            return &queries[i];
    return NULL;
}

static bool stops_before_linking(const char *argument)
{
    static const char *const flags[] = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (strcmp(argument, flags[i]) == 0)
            return true;
    return false;
}

/* MPICH's wrappers take the compiler as in -cc=clang. NULL for any other argument. */
static const char *chosen_compiler(const char *argument)
{
    static const char *const options[] = {"-cc=", "-cxx=", "-CC=", "-fc=", "-f90=", "-f77="};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (text_after(argument, options[i]))
            return text_after(argument, options[i]);
    return NULL;
}

/* A choice may be several words, such as "ccache gcc". */
static void add_choice(const char *choice)
{
    if (choice)
        words_add_each(&command, choice);
}

static void add_compiler(unsigned parts UNUSED, char **arguments)
{
    static const char *const variables[] = {
        "TUTTI_" LANGUAGE, "MPICH_" LANGUAGE, "OMPI_" LANGUAGE,
#ifdef IS_FORTRAN
        "MPICH_F90",       "OMPI_F90",        "MPICH_F77",      "OMPI_F77",
#endif
    };
    const char *choice = NULL;
    for (; *arguments; arguments++)
        choice = chosen_compiler(*arguments) ? chosen_compiler(*arguments) : choice;
    add_choice(choice);
    for (size_t i = 0; i < COUNT_OF(variables) && !command.count; i++)
        add_choice(getenv(variables[i]));
#ifdef IS_FORTRAN
    /* A build system that asks only for flags gives them to a compiler of its own choice. */
    if (!command.count && !(parts & THE_COMPILER))
        add_choice(getenv("FC"));
#endif
    if (!command.count)
        add(COMPILER);
#ifdef SYSROOT
    /* The arguments follow it, and may name another. */
    if (command.count == 1 && strcmp(command.items[0], COMPILER) == 0)
        add("--sysroot=" SYSROOT);
#endif
}

/* The target system, as the compiler command and the arguments describe it. */
static struct {
    const char *sysroot;
    bool is_static;
} target;

static void read_target(char **list)
{
    for (; *list; list++) {
        if (text_after(*list, "--sysroot="))
            target.sysroot = text_after(*list, "--sysroot=");
        else if (strcmp(*list, "--sysroot") == 0 && list[1])
            target.sysroot = list[1];
        target.is_static |= text_is_among(*list, "-static --static -static-pie");
    }
}

/* The tree as the compiler sees it, and as the program will. Both end with a slash. */
static struct {
    const char *to_build, *to_run;
} tree;

/* A sysroot may hold this tree, or the target's own Tutti under the same path. */
static void find_tree(void)
{
    char *own = tree_path(""), *root = target.sysroot ? realpath(target.sysroot, NULL) : NULL;
    const char *prefix = root ? root : "";
    size_t length = strlen(prefix);
    bool is_inside = strncmp(own, prefix, length) == 0 && own[length] == '/';
    char *twin = format_text("%s%slib/libmpi_abi.so", prefix, own);
    bool has_twin = !is_inside && strcmp(prefix, "/") != 0 && access(twin, F_OK) == 0;
    tree.to_build = format_text("%s%s", has_twin ? prefix : "", own);
    tree.to_run = own + (is_inside ? length : 0);
    free(twin);
    free(root);
}

/* The ABI to build for, with its folders. */
static struct {
    const char *name, *include, *lib;
    bool is_standard;
} abi;

static void choose_abi(void)
{
    const char *wanted = getenv("TUTTI_ABI");
    size_t i = STANDARD_ABI;
    while (wanted && *wanted && !text_is_among(wanted, abis[i].name))
        if (++i == COUNT_OF(abis))
            die("TUTTI_ABI is '%s', but must be standard, mpich or openmpi; for Intel MPI's or MVAPICH's it is mpich",
                wanted);
    abi.name = abis[i].name;
    abi.is_standard = i == STANDARD_ABI;
    abi.lib = format_text("%s%s", tree.to_build, abis[i].folder);
    abi.include = abi.is_standard ? format_text("%sinclude", tree.to_build) : format_text("%s/include", abi.lib);
    if (!abi.is_standard && access(abi.include, F_OK) != 0)
        die("TUTTI_ABI is %s, but this Tutti lacks that ABI; build Tutti with it in TUTTI_ABIS", abi.name);
    if (!abi.is_standard && target.is_static)
        die("only the standard ABI has a static library; leave out -static, or unset TUTTI_ABI");
}

/* What src/cli/fortran-compiler.in has answered. `modules` is NULL where the tree's own will do, and in C. */
static struct {
    char *flags, *modules;
} fortran;

#ifdef IS_FORTRAN
static char *next_line(FILE *file)
{
    char *line = NULL;
    size_t room;
    if (file && getline(&line, &room, file) > 0)
        return strsep(&line, "\n");
    free(line);
    return NULL;
}

static void ask_about_compiler(void)
{
    struct words script = {0};
    words_add(&script, tree_path("lib/tutti/fortran/compiler"));
    words_add(&script, abi.name);
    words_add(&script, format_text("%s/pkgconfig/mpi-fort.pc", abi.lib));
    for (int i = 0; i < command.count; i++)
        words_add(&script, command.items[i]);
    int ends[2];
    or_die(pipe2(ends, O_CLOEXEC), "make a pipe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    int error = posix_spawn(&child, script.items[0], &actions, NULL, script.items, environ);
    if (error)
        die("cannot run %s: %s; install Tutti again", script.items[0], strerror(error));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *answer = fdopen(ends[0], "r");
    fortran.flags = next_line(answer);
    fortran.modules = next_line(answer);
    waitpid(child, NULL, 0);
    free(script.items[0]);
    free(script.items[2]);
    free(script.items);
}
#endif

static void add_linker_path(const char *option, const char *folder, const char *below)
{
    if (!strpbrk(folder, ", ")) {
        add(format_text("-Wl,%s,%s%s", option, folder, below));
        return;
    }
    /* -Wl would split it at a comma, and CMake at a space. */
    add("-Xlinker");
    add(option);
    add("-Xlinker");
    add(format_text("%s%s", folder, below));
}

/* Another family's libraries go by several sonames, and a program's run path does not serve the libraries that it
 * needs. So it needs the stub of each soname itself; cmake/library.cmake has the same flags for pkg-config. */
static void add_stubs(void)
{
    add_linker_path("-rpath", tree.to_run, "lib/tutti/redirect");
    add_linker_path("-rpath-link", abi.lib, "");
    add_linker_path("--library-path", abi.lib, "");
    add("-Wl,--push-state,--no-as-needed,-ltutti_stubs,--pop-state");
}

static void add_libraries(const char *option)
{
#ifdef IS_FORTRAN
    if (target.is_static)
        die("the Fortran bindings have no static library; leave out -static");
    if (fortran.modules)
        add(format_text("%stutti_modules", option));
    add(format_text("%smpifort%s", option, abi.is_standard ? "_abi" : ""));
#endif
    add(format_text("%smpi%s", option, abi.is_standard && !target.is_static ? "_abi" : ""));
}

static void add_folders(const char *option, const char *folder)
{
    if (fortran.modules)
        add(format_text("%s%s", option, fortran.modules));
    add(format_text("%s%s", option, folder));
}

static void compose(unsigned parts, char **arguments)
{
    add_compiler(parts, arguments);
    read_target(command.items);
    read_target(arguments);
    find_tree();
    choose_abi();
#ifdef IS_FORTRAN
    if (parts & ~(THE_COMPILER | ARGUMENTS | VERSION))
        ask_about_compiler();
#endif
    if (!(parts & THE_COMPILER))
        first_shown = command.count;
    if (parts & COMPILE_FLAGS) {
        add_folders("-I", abi.include);
        words_add_each(&command, fortran.flags ? fortran.flags : "");
    }
    /* These go first, since the arguments may name the folder of the family's own MPI. */
    if (parts & LINK_FLAGS && !abi.is_standard) {
        add_folders("-L", abi.lib);
        add_stubs();
    }
    for (; parts & ARGUMENTS && *arguments; arguments++)
        if (!find_query(*arguments) && !chosen_compiler(*arguments))
            add(*arguments);
    if (parts & LINK_FLAGS && abi.is_standard) {
        add_folders("-L", abi.lib);
        if (!target.is_static)
            add_linker_path("-rpath", tree.to_run, "lib");
    }
    if (parts & (LINK_FLAGS | LIBRARY_NAME))
        add_libraries(parts & LINK_FLAGS ? "-l" : "");
    if (parts & LINK_FLAGS && target.is_static)
        words_add_each(&command, "-lm -ldl -pthread");
    if (parts & (INCLUDE_FOLDER | LIBRARY_FOLDER))
        add_folders("", parts & INCLUDE_FOLDER ? abi.include : abi.lib);
    if (parts & PKG_CONFIG_FOLDER)
        add(fortran.modules ? fortran.modules : format_text("%s/pkgconfig", abi.lib));
    if (parts & VERSION) {
        add("Tutti");
        add(TUTTI_VERSION);
    }
}

/* Quotes for a shell. The quote opens at the path, as in -I"/my tree/include", where CMake looks for it. */
static void print_word(const char *word)
{
    static const char special[] = " \t\n\"'\\$`&|;<>()*?[]{}#~!";
    size_t plain = strcspn(word, special);
    if (*word && !word[plain]) {
        printf("%s", word);
        return;
    }
    plain = (size_t)min64((int64_t)plain, (int64_t)strcspn(word, "/"));
    printf("%.*s\"", (int)plain, word);
    for (word += plain; *word; word++)
        printf("%s%c", strchr("\"\\$`", *word) ? "\\" : "", *word);
    putchar('"');
}

/* The library aborts a job that uses a datatype whose Fortran type a flag has resized. Warns where it cannot tell. */
static void warn_of_kinds(void)
{
#ifdef IS_FORTRAN
    struct kind_flags flags = {0};
    bool loses_record = !fortran.flags || !*fortran.flags; /* only gfortran has flags, and keeps one */
    for (int i = 0; i < command.count; i++) {
        kind_flags_add(&flags, command.items[i]);
        loses_record |= text_after(command.items[i], "-flto") != NULL;
    }
    if (loses_record && kind_flags_resize(flags))
        report(
            "warning: MPI_REAL and MPI_INTEGER keep 4 bytes under flags like -fdefault-real-8, and with -flto or "
            "another "
            "compiler than gfortran Tutti cannot check each use; use datatypes that name the size, such as MPI_REAL8");
    if ((kind_flags_resize(flags) & (RESIZED_DOUBLE | RESIZED_REAL8)) == RESIZED_DOUBLE)
        report(DOUBLE_PRECISION_WARNING);
#endif
}

int main(int argc, char **argv)
{
    const struct query *query = NULL;
    bool links = true, has_input = false;
    for (int i = 1; i < argc; i++) {
        query = query ? query : find_query(argv[i]);
        links &= !stops_before_linking(argv[i]);
        has_input |= argv[i][0] != '-' || !argv[i][1] || text_after(argv[i], "-l") || text_after(argv[i], "-Wl,");
    }
    unsigned parts = query ? query->parts : COMMAND;
    /* A library would count as input, and turn `mpicc -v` into a link that fails. */
    if (parts == COMMAND && (!links || (!has_input && !query)))
        parts &= ~LINK_FLAGS;
    /* `mpifort --version` need not wait for modules. */
    if (!has_input && !query && argc == 2)
        parts &= ~COMPILE_FLAGS;
    compose(parts, argv + 1);
    if (!query) {
        warn_of_kinds();
        execvp(command.items[0], command.items);
        die("cannot run the compiler '%s': %s; install it, or name another in TUTTI_" LANGUAGE, command.items[0],
            strerror(errno));
    }
    for (int i = first_shown; i < command.count; i++) {
        print_word(command.items[i]);
        putchar(i + 1 < command.count ? ' ' : '\n');
    }
    return 0;
}
