/* Tells a file's ABI from the sonames that it needs, and words the refusal of a mix. */
#include "base/abis.h"

#include "base/memory.h"

#include <string.h>

const struct abi_description *abi_of_soname(const char *needed)
{
    const char *soname = text_after(needed, STUB_PREFIX) ? text_after(needed, STUB_PREFIX) : basename(needed);
    const char *version = is_mpi_soname(soname) && !strchr(soname, '-') ? strstr(soname, ".so.") : NULL;
    if (is_standard_soname(soname))
        return &abis[STANDARD_ABI];
    if (version && text_is_among(version, ".so.12 .so.0"))
        return &abis[MPICH_ABI];
    return version && strcmp(version, ".so.40") == 0 ? &abis[OPENMPI_ABI] : NULL;
}

void abi_mix_add(struct abi_mix *mix, const char *path, const struct abi_description *abi)
{
    if (!abi || mix->other.abi || text_after(basename(path), STUB_PREFIX "libmpi"))
        return;
    if (!mix->first.abi)
        mix->first = (struct abi_user){path, abi};
    else if (strcmp(abi->name, mix->first.abi->name) != 0)
        mix->other = (struct abi_user){path, abi};
}

char *abi_mix_refusal(const struct abi_mix *mix)
{
    if (!mix->other.abi)
        return NULL;
    /* What is easy to rebuild is the part that Tutti's wrappers have made, or else the program. */
    bool keeps_first = strcmp(mix->other.abi->name, abis[STANDARD_ABI].name) == 0;
    const struct abi_user *kept = keeps_first ? &mix->first : &mix->other;
    return format_text("%s is for %s, but %s is for %s, and a process can use only one ABI; with TUTTI_ABI=%s in the "
                       "environment, Tutti's compiler wrappers build what fits %s",
                       mix->first.path, mix->first.abi->family, mix->other.path, mix->other.abi->family,
                       kept->abi->name, basename(kept->path));
}
