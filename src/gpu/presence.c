/* Looks for the CUDA driver without loading it: a program may ask, and then use no GPU. */
#include "gpu/presence.h"

#include "base/memory.h"
#include "gpu/gpu.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DRIVER_FILE "/libcuda.so.1"

static bool is_installed;

/* The program's own folders, LD_LIBRARY_PATH and the system's. */
static COLD bool is_in_search_path(void *program)
{
    Dl_serinfo sizes;
    if (dlinfo(program, RTLD_DI_SERINFOSIZE, &sizes) != 0)
        return false;
    Dl_serinfo *folders = allocate(1, sizes.dls_size + sizeof sizes);
    *folders = sizes;
    unsigned count = dlinfo(program, RTLD_DI_SERINFO, folders) == 0 ? folders->dls_cnt : 0;
    bool found = false;
    for (const Dl_serpath *folder = folders->dls_serpath; count-- > 0 && !found; folder++) {
        char *path = format_text("%s" DRIVER_FILE, folder->dls_name);
        found = access(path, R_OK) == 0;
        free(path);
    }
    free(folders);
    return found;
}

/* Every format of the cache has whole paths, between null bytes. */
static COLD bool is_in_loader_cache(void)
{
    FILE *cache = fopen("/etc/ld.so.cache", "re");
    char *path = NULL;
    bool found = false;
    for (size_t room = 0; cache && !found && getdelim(&path, &room, '\0', cache) > 0;) {
        const char *name = strrchr(path, '/');
        found = name && strcmp(name, DRIVER_FILE) == 0 && access(strchr(path, '/'), R_OK) == 0;
    }
    free(path);
    if (cache)
        (void)fclose(cache);
    return found;
}

static COLD void search(void)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    is_installed = (program && is_in_search_path(program)) || is_in_loader_cache();
    if (program)
        dlclose(program);
}

bool gpu_supports_cuda(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, search);
    if (!is_installed && gpu_is_possible()) /* The program may have loaded it from elsewhere. */
        gpu_locate(&once, &(struct gpu_place *){NULL});
    return is_installed || gpu_has_driver();
}
