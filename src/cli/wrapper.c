/* mpicc, mpicxx and mpifort: run the compiler with the flags that find Tutti. The build defines LANGUAGE as "CC", "CXX"
 * or "FC", COMPILER as the default, and SYSROOT if that is a cross compiler which needs one. */
#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/words.h"
#include "bindings/fortran/kind_flags.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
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

static void add_compiler(char **arguments)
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

/* The tree's lib/ as the compiler sees it, and as the program will. */
struct library_folder {
    char *to_link, *to_run;
};

/* A sysroot may hold this tree, or the target's own Tutti under the same path. */
static struct library_folder find_library_folder(void)
{
    char *lib = tree_path("lib"), *root = target.sysroot ? realpath(target.sysroot, NULL) : NULL;
    const char *prefix = root ? root : "";
    size_t length = strlen(prefix);
    bool is_inside = strncmp(lib, prefix, length) == 0 && lib[length] == '/';
    char *twin = format_text("%s%s/libmpi_abi.so", prefix, lib);
    bool has_twin = !is_inside && strcmp(prefix, "/") != 0 && access(twin, F_OK) == 0;
    struct library_folder folder = {format_text("%s%s", has_twin ? prefix : "", lib),
                                    duplicate_text(lib + (is_inside ? length : 0))};
    free(twin);
    free(root);
    free(lib);
    return folder;
}

static void add_run_path(const char *lib)
{
    if (strchr(lib, ',')) { /* -Wl would split it */
        add("-Xlinker");
        add(format_text("-rpath=%s", lib));
    } else {
        add(format_text("-Wl,-rpath,%s", lib));
    }
}

static void add_link_flags(struct library_folder lib)
{
    add(format_text("-L%s", lib.to_link));
    if (!target.is_static)
        add_run_path(lib.to_run);
#ifdef IS_FORTRAN
    if (target.is_static)
        die("the Fortran bindings have no static library; leave out -static");
    add("-lmpifort_abi");
#endif
    words_add_each(&command, target.is_static ? "-lmpi -lm -ldl -pthread" : "-lmpi_abi");
}

static void compose(unsigned parts, char **arguments)
{
    add_compiler(arguments);
    read_target(command.items);
    read_target(arguments);
    struct library_folder lib = find_library_folder();
    char *include = format_text("%.*sinclude", (int)(strlen(lib.to_link) - strlen("lib")), lib.to_link);
    if (!(parts & THE_COMPILER))
        first_shown = command.count;
    if (parts & COMPILE_FLAGS)
        add(format_text("-I%s", include));
#ifdef IS_FORTRAN
    if (parts & COMPILE_FLAGS)
        words_add_each(&command, FORTRAN_FLAGS);
#endif
    for (; parts & ARGUMENTS && *arguments; arguments++)
        if (!find_query(*arguments) && !chosen_compiler(*arguments))
            add(*arguments);
    if (parts & LINK_FLAGS)
        add_link_flags(lib);
    if (parts & (INCLUDE_FOLDER | LIBRARY_FOLDER))
        add(duplicate_text(parts & INCLUDE_FOLDER ? include : lib.to_link));
#ifdef IS_FORTRAN
    if (parts & LIBRARY_NAME)
        add("mpifort_abi");
#endif
    if (parts & LIBRARY_NAME)
        add("mpi_abi");
    if (parts & VERSION) {
        add("Tutti");
        add(TUTTI_VERSION);
    }
    free(include);
    free(lib.to_link);
    free(lib.to_run);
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
    bool loses_record = false;
    for (int i = 0; i < command.count; i++) {
        kind_flags_add(&flags, command.items[i]);
        loses_record |= text_after(command.items[i], "-flto") != NULL;
    }
    if (loses_record && kind_flags_resize(flags))
        report(
            "warning: MPI_REAL and MPI_INTEGER keep 4 bytes under flags like -fdefault-real-8, and -flto keeps Tutti "
            "from checking their use; use datatypes that name the size, such as MPI_REAL8");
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
