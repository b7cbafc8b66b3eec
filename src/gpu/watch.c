/* Notices that the program has loaded a GPU's runtime, at any time and by any path.
 *
 * The loader appends each new object to its list of link maps. So `gpu_watch` points to the `l_next` of the last one,
 * which must not be unloaded meanwhile. Holding on to one of the program's libraries would defeat its dlclose, so an
 * empty library, the bookmark, is loaded behind them, and moved to the end again whenever more have come. */
#include "gpu/cuda.h"

#include "base/loaded.h"
#include "base/memory.h"
#include "base/tree.h"
#include "object/error.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *const always = (void *)&always;
void *const *gpu_watch = &always;

static const struct other_runtime {
    const char *library, *name;
} other_runtimes[] = {
    {"libamdhip64.so", "AMD's ROCm"}, {"libhsa-runtime64.so", "AMD's ROCm"}, {"libze_loader.so", "Intel's Level Zero"}};

static _Atomic(const struct other_runtime *) other_runtime;
static atomic_ulong loads_seen;

struct loaded_objects {
    unsigned long loads;
    char **drivers;
    size_t driver_count;
};

static bool is_named(const struct dl_phdr_info *object, const char *prefix)
{
    const char *name = basename(object->dlpi_name), *strings = loaded_table(object, DT_STRTAB);
    for (const ElfW(Dyn) *entry = loaded_entries(object); strings && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_SONAME && strncmp(strings + entry->d_un.d_val, prefix, strlen(prefix)) == 0)
            return true;
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static int survey_object(struct dl_phdr_info *object, size_t size UNUSED, void *argument)
{
    struct loaded_objects *survey = argument;
    survey->loads = (unsigned long)object->dlpi_adds;
    if (survey->loads == loads_seen)
        return 1;
    if (is_named(object, "libcuda.so")) {
        survey->drivers = reallocate(survey->drivers, survey->driver_count + 1, sizeof(char *));
        survey->drivers[survey->driver_count++] = duplicate_text(object->dlpi_name);
    }
    for (size_t i = 0; i < COUNT_OF(other_runtimes); i++)
        if (is_named(object, other_runtimes[i].library))
            other_runtime = &other_runtimes[i];
    return 0;
}

/* Returns whether every buffer is still sure to be in host memory. */
static bool survey_objects(void)
{
    struct loaded_objects survey = {0};
    dl_iterate_phdr(survey_object, &survey);
    for (size_t i = 0; i < survey.driver_count; i++) {
        cuda_adopt(survey.drivers[i]);
        free(survey.drivers[i]);
    }
    free(survey.drivers);
    loads_seen = survey.loads;
    return !gpu_has_driver() && !other_runtime;
}

/* Walks from the library's own map, which is never unloaded. dl_iterate_phdr holds the list still meanwhile. */
static int find_lasting_end(struct dl_phdr_info *object UNUSED, size_t size UNUSED, void *argument)
{
    struct link_map **map = argument, *last = *map;
    while (last->l_next)
        last = last->l_next;
    if (last != *map)
        *map = last->l_addr == getauxval(AT_BASE) ? last : NULL;
    return 1;
}

/* Null if it is not installed. Every call then asks the loader for its count of loads, which is slower but as right. */
static struct link_map *move_bookmark(void)
{
    static void *bookmark;
    static char *path;
    static bool is_missing;
    if (is_missing)
        return NULL;
    if (bookmark)
        dlclose(bookmark);
    if (!path)
        path = tree_path("lib/tutti/bookmark.so");
    struct link_map *map = NULL;
    bookmark = dlopen(path, RTLD_LAZY);
    is_missing = !bookmark || dlinfo(bookmark, RTLD_DI_LINKMAP, &map) != 0;
    (void)dlerror();
    return map;
}

/* A pointer that stays null until something is loaded. */
static void *const *end_of_list(void)
{
    static void *const never = NULL;
    static struct link_map *own;
    if (!own && !dladdr1(&always, &(Dl_info){0}, (void **)&own, RTLD_DL_LINKMAP))
        return &never; /* A static program cannot load the driver. */
    /* Most small programs need no bookmark, since the loader itself comes last. */
    struct link_map *last = own;
    dl_iterate_phdr(find_lasting_end, &last);
    last = last ? last : move_bookmark();
    return last ? (void *const *)&last->l_next : &always;
}

void gpu_look(void)
{
    /* No thread waits for another here, since one of them may hold the loader's lock. */
    static atomic_flag is_moving = ATOMIC_FLAG_INIT;
    if (gpu_has_driver() || !gpu_is_possible() || !survey_objects() || atomic_flag_test_and_set(&is_moving))
        return;
    /* A thread may still read the old bookmark after it is freed. What it finds there does not matter: whatever it has
     * loaded before is seen by the next survey, which then leaves the bookmark alone. */
    __atomic_store_n(&gpu_watch, &always, __ATOMIC_SEQ_CST);
    if (survey_objects()) {
        void *const *end = end_of_list();
        if (survey_objects())
            __atomic_store_n(&gpu_watch, end, __ATOMIC_RELEASE); /* pairs with gpu_is_possible() */
    }
    atomic_flag_clear(&is_moving);
}

/* Asks the kernel, since on many hosts the CPU can reach another vendor's memory, and then it works as it is. */
static bool is_readable(const void *address)
{
    static atomic_uintptr_t readable_pages[64];
    uintptr_t page = (uintptr_t)address & ~(uintptr_t)4095;
    atomic_uintptr_t *known = &readable_pages[mix64(page) % COUNT_OF(readable_pages)];
    if (atomic_load_explicit(known, memory_order_relaxed) == page)
        return true;
    /* This reads the word, and wakes and moves nobody. */
    if (syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, known, 0) < 0 && errno == EFAULT)
        return false;
    atomic_store_explicit(known, page, memory_order_relaxed);
    return true;
}

int gpu_locate(const void *address, struct gpu_place **place)
{
    *place = NULL;
    if (gpu_is_possible() && !gpu_has_driver())
        survey_objects();
    if (!address)
        return MPI_SUCCESS;
    if (gpu_has_driver()) {
        gpu_close_idle();
        int error = cuda_locate(address, place);
        if (error || *place)
            return error;
    }
    const struct other_runtime *other = other_runtime;
    if (other && !is_readable(address))
        return fail(MPI_ERR_BUFFER,
                    "the CPU cannot read the buffer at %p, so it is probably device memory of %s, which the program "
                    "has loaded. Tutti takes only CUDA's device memory: copy the data to host memory first",
                    address, other->name);
    return MPI_SUCCESS;
}
