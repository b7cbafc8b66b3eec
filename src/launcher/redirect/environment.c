/* The variables that redirect a program. */
#include "launcher/redirect/environment.h"

#include "launcher/redirect/module.h"
#include "launcher/redirect/search.h"
#include "launcher/redirect/texts.h"

enum list_variable { LIBRARY_PATH, ASAN_OPTIONS, PRELOAD, LISTS };

static const char *const prefixes[LISTS] = {"LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "LD_PRELOAD="};

/* AddressSanitizer aborts if any library is loaded before its own, since that might replace its allocator. */
static const char asan_option[] = "verify_asan_link_order=0";

char *environment_value(char *const *environment, const char *prefix)
{
    const char *value = NULL;
    for (; environment && *environment; environment++) {
        const char *rest = text_after(*environment, prefix);
        value = rest ? rest : value;
    }
    return (char *)value;
}

const char *environment_preloads(char *const *environment, const char *program, const char *folders,
                                 char preloads[static PRELOADS_BYTES])
{
    struct search search = {.lib = environment_value(environment, REDIRECT_VARIABLE "="),
                            .library_path = environment_value(environment, prefixes[LIBRARY_PATH])};
    const char *old = environment_value(environment, prefixes[PRELOAD]); /* a nested mpiexec has already added them */
    *preloads = '\0';
    if (search.lib && program && *program)
        search_needs(&search, search_program(&search, program, folders));
    for (const struct search_file *file = search.first; file; file = file->next)
        if (*file->stub && !list_has(old ? old : "", base_name(file->stub)))
            list_add(preloads, PRELOADS_BYTES, base_name(file->stub));
    search_end(&search);
    return preloads;
}

static size_t join_entry(char *text, size_t room, enum list_variable list, const char *lib)
{
    if (list == ASAN_OPTIONS)
        return JOIN(text, room, asan_option);
    if (list == LIBRARY_PATH)
        return JOIN(text, room, lib, REDIRECT_FOLDER);
    /* A path is better where it is possible: a privileged program skips it in silence, but complains of a name. */
    for (const char *next = lib; *next; next++)
        if (*next == ' ')
            return JOIN(text, room, REDIRECT_MODULE);
    return JOIN(text, room, lib, REDIRECT_FOLDER "/" REDIRECT_MODULE);
}

/* Returns the bytes that the variable needs, or 0 if it is right as it is. An entry goes last, since some programs
 * start themselves again until their own is first. */
static size_t join_variable(char *text, size_t room, enum list_variable list, char *const *environment,
                            const char *preloads)
{
    const char *lib = environment_value(environment, REDIRECT_VARIABLE "=");
    if (!lib)
        return 0;
    size_t entry_room = join_entry(NULL, 0, list, lib) + 1;
    char *entry = __builtin_alloca(entry_room);
    join_entry(entry, entry_room, list, lib);
    const char *old = environment_value(environment, prefixes[list]), *first = list == PRELOAD ? preloads : "";
    old = old ? old : "";
    bool has_entry = list_has(old, entry);
    if (has_entry && !*first)
        return 0;
    return 1 + JOIN(text, room, prefixes[list], first, *first ? PRELOADS_END : "", old, *old && !has_entry ? ":" : "",
                    has_entry ? "" : entry);
}

static size_t pointers_for(char *const *environment)
{
    size_t count = 0;
    while (environment[count])
        count++;
    return count + LISTS + 1;
}

size_t environment_room(char *const *environment, const char *preloads)
{
    size_t room = 0;
    for (enum list_variable list = 0; list < LISTS; list++)
        room += join_variable(NULL, 0, list, environment, preloads);
    return room ? room + pointers_for(environment) * sizeof *environment : 0;
}

char *const *environment_complete(char *const *environment, const char *preloads, void *memory)
{
    if (!environment_room(environment, preloads))
        return environment;
    char **copy = memory, **next = copy, *text = (char *)(copy + pointers_for(environment));
    char *changed[LISTS];
    for (enum list_variable list = 0; list < LISTS; list++) {
        size_t size = join_variable(text, SIZE_MAX, list, environment, preloads);
        changed[list] = size ? text : NULL;
        text += size;
    }
    for (; *environment; environment++) {
        bool is_changed = false;
        for (enum list_variable list = 0; list < LISTS; list++)
            is_changed |= changed[list] && text_after(*environment, prefixes[list]);
        if (!is_changed)
            *next++ = *environment;
    }
    for (enum list_variable list = 0; list < LISTS; list++)
        if (changed[list])
            *next++ = changed[list];
    *next = NULL;
    return copy;
}
