/* Reads the dynamic section of an object that dl_iterate_phdr has come to. */
#pragma once

#include <link.h>
#include <stddef.h>

/* NULL in a static program. */
static inline const ElfW(Dyn) * loaded_entries(const struct dl_phdr_info *object)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    return NULL;
}

/* The loader relocates these addresses in place, unless the dynamic section is read-only. */
static inline const void *loaded_table(const struct dl_phdr_info *object, intptr_t tag)
{
    for (const ElfW(Dyn) *entry = loaded_entries(object); entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0));
    return NULL;
}
