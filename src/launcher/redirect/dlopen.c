/* Looks at what a call of dlopen would load, and puts Tutti's stubs in place of another MPI. */
#include "base/text.h"
#include "launcher/redirect/environment.h"
#include "launcher/redirect/search.h"
#include "launcher/redirect/stubs.h"

#include <dlfcn.h>
#include <string.h>

typedef __typeof__(dlopen) opener;

/* The program, the caller, and then the libraries in the order in which the loader comes to them. */
struct walk {
    struct object *first, **end;
};

struct question {
    const char *name;  /* an object of this name, or else */
    uintptr_t address; /* the one that holds this */
    const char *path;  /* the answer */
};

static int answer(struct dl_phdr_info *object, size_t size UNUSED, void *data)
{
    struct question *question = data;
    bool is_it = question->name && (strcmp(question->name, object->dlpi_name) == 0 ||
                                    strcmp(question->name, base_name(object->dlpi_name)) == 0);
    for (size_t i = 0; !question->name && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        is_it |=
            segment->p_type == PT_LOAD && question->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz;
    }
    question->path = is_it ? object->dlpi_name : NULL;
    return is_it;
}

static const char *loaded_path(const char *name, const void *address)
{
    struct question question = {name, (uintptr_t)address, NULL};
    dl_iterate_phdr(answer, &question);
    return question.path;
}

/* An allocator may call dlopen while it starts, and a thread's stack may be small. So each object has its own pages. */
static struct object *add_object(struct walk *walk, const char *name, const struct object *needed_by)
{
    struct object *object = map_pages(sizeof *object, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1);
    if (!object)
        return NULL;
    object->name = name;
    object->needed_by = needed_by;
    *walk->end = object;
    walk->end = &object->next;
    return object;
}

static void finish(const struct walk *walk)
{
    for (struct object *object = walk->first, *next; object; object = next) {
        next = object->next;
        if (object->file.count)
            elf_close(&object->file);
        syscall(SYS_munmap, object, sizeof *object);
    }
}

/* Returns the caller's object, which may be the program's. */
static struct object *begin(struct walk *walk, const void *caller)
{
    struct object *program = add_object(walk, "", NULL);
    if (!program)
        return NULL;
    if (readlink("/proc/self/exe", program->path, sizeof program->path - 1) > 0)
        search_open(program);
    const char *path = loaded_path(NULL, caller);
    if (!path || !*path)
        return program;
    struct object *library = add_object(walk, "", program);
    if (library && JOIN(library->path, sizeof library->path, path) < sizeof library->path)
        search_open(library);
    return library;
}

static bool is_new(const struct walk *walk, const char *name)
{
    for (const struct object *object = walk->first; object; object = object->next)
        if (strcmp(object->name, name) == 0)
            return false;
    return !loaded_path(name, NULL);
}

/* Loads a stub for each MPI among the libraries that `object` needs, directly or not. The stubs stay. */
static void replace_needs(struct walk *walk, struct object *object, opener *next)
{
    for (; object; object = object->next) {
        for (size_t i = 0; i < object->file.count; i++) {
            const char *name = elf_name_at(&object->file, i, DT_NEEDED);
            struct object *need = name && is_new(walk, name) ? add_object(walk, name, object) : NULL;
            if (!need || !search_object(need) || !may_be_other_mpi(need->path) || !find_stub(&need->file, need->path))
                continue;
            /* A need for a path, or for another name than the soname, loads the other MPI all the same. A library in
             * the global scope takes all calls from it. */
            next(need->path, RTLD_LAZY | (strcmp(name, elf_name(&need->file, DT_SONAME)) == 0 ? 0 : RTLD_GLOBAL));
            elf_close(&need->file);
            need->file.count = 0;
        }
    }
}

struct outcome {
    bool is_replaced; /* the library is itself an MPI */
    void *stub;       /* what dlopen has then returned for the stub */
};

__attribute__((noinline)) static struct outcome redirect(const char *name, int flags, const void *caller, opener *next)
{
    struct walk walk = {NULL, &walk.first};
    struct object *from = begin(&walk, caller), *object = from ? add_object(&walk, name, from) : NULL;
    struct outcome outcome = {false, NULL};
    if (object && search_object(object)) {
        object->needed_by = walk.first; /* it does not inherit its caller's DT_RPATH */
        outcome.is_replaced = may_be_other_mpi(object->path) && find_stub(&object->file, object->path);
        if (outcome.is_replaced)
            outcome.stub = next(object->path, flags);
        else if (!(flags & RTLD_NOLOAD))
            replace_needs(&walk, object, next);
    }
    finish(&walk);
    return outcome;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved ones
EXPORTED void *dlopen(const char *name, int flags)
{
    opener *next = (opener *)dlsym(RTLD_NEXT, "dlopen");
    if (*redirect_lib && name && *name && (may_be_other_mpi(name) || !loaded_path(name, NULL))) {
        struct outcome outcome = redirect(name, flags, __builtin_return_address(0), next);
        if (outcome.is_replaced)
            return outcome.stub;
    }
    /* This must compile to a jump: dlopen takes the run path, $ORIGIN and the namespace from its return address. */
    return next(name, flags);
}
