/* Looks at what a call of dlopen would load, and puts Tutti's stubs in place of another MPI. */
#include "launcher/redirect/search.h"
#include "launcher/redirect/start.h"
#include "launcher/redirect/texts.h"

#include <dlfcn.h>

typedef __typeof__(dlopen) opener;

struct object_query {
    const char *name;  /* a loaded object of this name, or else */
    uintptr_t address; /* the one that holds this */
    const char *path;  /* the answer */
};

static int match_object(struct dl_phdr_info *object, size_t size UNUSED, void *data)
{
    struct object_query *query = data;
    const char *name = query->name;
    bool is_it = name && (same_text(name, object->dlpi_name) || same_text(name, base_name(object->dlpi_name)));
    for (size_t i = 0; !name && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        is_it |= segment->p_type == PT_LOAD && query->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    }
    query->path = is_it ? object->dlpi_name : NULL;
    return is_it;
}

static bool is_loaded(const char *name)
{
    return dl_iterate_phdr(match_object, &(struct object_query){.name = name});
}

/* Adds the program, the caller if that is a library, and the library that it asks for. */
static struct search_file *search_from(struct search *search, const void *caller, const char *name)
{
    struct object_query query = {.address = (uintptr_t)caller};
    dl_iterate_phdr(match_object, &query);
    struct search_file *program = search_program(search, "/proc/self/exe", NULL), *from = program;
    if (program && query.path && *query.path)
        from = search_library(search, query.path, program);
    struct search_file *library = from ? search_library(search, name, from) : NULL;
    if (library)
        library->needed_by = program; /* it does not pass its caller's DT_RPATH on */
    return library;
}

struct outcome {
    bool is_replaced; /* the library is itself an MPI */
    void *stub;       /* what dlopen has then returned for the stub */
};

__attribute__((noinline)) static struct outcome redirect(const char *name, int flags, const void *caller, opener *next)
{
    struct search search = {start_lib, start_library_path, is_loaded, NULL, NULL};
    struct search_file *library = search_from(&search, caller, name);
    struct outcome outcome = {library && *library->stub, NULL};
    if (outcome.is_replaced) {
        outcome.stub = next(library->stub, flags);
    } else if (!(flags & RTLD_NOLOAD)) {
        search_needs(&search, library);
        for (const struct search_file *file = library; file; file = file->next) {
            /* A DT_NEEDED entry that is a path, or not the soname, still loads the other MPI. The stub then goes into
             * the global scope, so that Tutti's symbols are found first. */
            if (*file->stub)
                next(file->stub,
                     RTLD_LAZY | (same_text(file->name, elf_name(&file->elf, DT_SONAME)) ? 0 : RTLD_GLOBAL));
            else if (may_be_other_mpi(start_lib, file->path))
                refuse_if_mpi(&file->elf);
        }
    }
    search_end(&search);
    return outcome;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved ones
EXPORTED void *dlopen(const char *name, int flags)
{
    opener *next = (opener *)dlsym(RTLD_NEXT, "dlopen");
    if (*start_lib && name && *name && (may_be_other_mpi(start_lib, name) || !is_loaded(name))) {
        struct outcome outcome = redirect(name, flags, __builtin_return_address(0), next);
        if (outcome.is_replaced)
            return outcome.stub;
    }
    /* This must compile to a jump: dlopen takes the run path, $ORIGIN and the namespace from its return address. */
    return next(name, flags);
}
