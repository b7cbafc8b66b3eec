/* Looks through the loaded files for one that was built for another ABI. */
#include "object/one_abi.h"

#include "abi/abi.h"
#include "base/abis.h"
#include "base/loaded.h"
#include "job/job.h"

#include <dlfcn.h>
#include <errno.h>

static int add_object(struct dl_phdr_info *object, size_t size UNUSED, void *mix)
{
    const char *names = loaded_table(object, DT_STRTAB);
    const char *path = *object->dlpi_name ? object->dlpi_name : program_invocation_name;
    for (const ElfW(Dyn) *entry = loaded_entries(object); names && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED)
            abi_mix_add(mix, path, abi_of_soname(names + entry->d_un.d_val));
    return 0;
}

/* Only the library that has joined the job can end it with one message, and that may be Tutti's for another ABI. */
static void end_job(const char *message)
{
    static const char *const libraries[] = {"libmpi_abi.so.1", "libmpi.so.12", "libmpi.so.40"};
    for (size_t i = 0; i < COUNT_OF(libraries) && !job.size; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        void (*end)(const char *) = library ? dlsym(library, "tutti_End_job") : NULL;
        int (*ask)(int *) = end ? dlsym(library, "PMPI_Initialized") : NULL, has_joined;
        if (ask && ask(&has_joined) == MPI_SUCCESS && has_joined)
            end(message);
    }
    job_abort(1, message);
}

__attribute__((constructor)) void one_abi_enforce(void)
{
    struct abi_mix mix = {0};
    dl_iterate_phdr(add_object, &mix);
    /* No file needs this library if it was opened by name, or linked statically. */
    for (size_t i = 0; i < COUNT_OF(abis); i++)
        if (text_is_among(abis[i].name, ABI_NAME))
            abi_mix_add(&mix, "the MPI library that it has loaded", &abis[i]);
    const char *refusal = abi_mix_refusal(&mix);
    if (refusal)
        end_job(refusal);
}
