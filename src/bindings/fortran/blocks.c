/* Finds the copies of MPI's common blocks. Each library that is loaded with RTLD_LOCAL has its own. */
#include "bindings/fortran/blocks.h"

#include "base/memory.h"
#include "base/words.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

struct copy {
    uintptr_t start;
    const struct common_block *block;
};

struct copies {
    unsigned long long changes; /* how many objects had been loaded or unloaded when it was made */
    struct copy *items;
    size_t count;
};

bool fortran_blocks_are_unique;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct copies known;

/* If the program itself sees this library, every later one is bound to the same blocks as this. */
__attribute__((constructor)) static void find_scope(void)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    fortran_blocks_are_unique = dlsym(program, "pmpi_init_") != NULL;
    dlclose(program);
    dlerror();
}

__attribute__((destructor)) static void forget_copies(void)
{
    free(known.items);
    known = (struct copies){0};
}

static int count_changes(struct dl_phdr_info *object, size_t size UNUSED, void *changes)
{
    *(unsigned long long *)changes = object->dlpi_adds + object->dlpi_subs;
    return 1;
}

static int add_name(struct dl_phdr_info *object, size_t size UNUSED, void *names)
{
    if (*object->dlpi_name)
        words_add(names, duplicate_text(object->dlpi_name));
    return 0;
}

static struct copies find_copies(const struct common_block *blocks, size_t count, unsigned long long changes)
{
    struct words names = {0};
    struct copies copies = {.changes = changes};
    dl_iterate_phdr(add_name, &names);
    for (int i = 0; i < names.count; i++) {
        void *library = dlopen(names.items[i], RTLD_LAZY | RTLD_NOLOAD);
        for (const struct common_block *block = blocks; library && block < blocks + count; block++) {
            void *start = dlsym(library, block->symbol);
            if (!start || start == block->start)
                continue;
            copies.items = reallocate(copies.items, copies.count + 1, sizeof *copies.items);
            copies.items[copies.count++] = (struct copy){(uintptr_t)start, block};
        }
        if (library)
            dlclose(library);
        free(names.items[i]);
    }
    free(names.items);
    dlerror();
    return copies;
}

void *fortran_block_original(const struct common_block *blocks, size_t count, void *address)
{
    unsigned long long changes = 0;
    dl_iterate_phdr(count_changes, &changes);
    pthread_mutex_lock(&mutex);
    while (known.changes < changes) {
        /* A library's constructor may call MPI while it holds the loader's lock, which the search needs. */
        pthread_mutex_unlock(&mutex);
        struct copies found = find_copies(blocks, count, changes);
        pthread_mutex_lock(&mutex);
        free(found.changes > known.changes ? known.items : found.items);
        known = found.changes > known.changes ? found : known;
    }
    const struct copy *copy = known.items, *end = copy + known.count;
    while (copy < end && (uintptr_t)address - copy->start >= copy->block->size)
        copy++;
    void *original = copy < end ? (char *)copy->block->start + ((uintptr_t)address - copy->start) : address;
    pthread_mutex_unlock(&mutex);
    return original;
}
