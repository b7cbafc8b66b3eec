/* Reads names from the dynamic section of an ELF file. The redirect module uses it before the C library and the
 * sanitizers are initialised, so it calls nothing but `syscall`. */
#pragma once

#include "base/mapped_file.h"

#include <link.h>

/* A program has some tens. */
enum { ELF_DYNAMIC_ENTRIES_MAX = 4096 };

struct elf_file {
    struct mapped_file mapped;
    const ElfW(Dyn) * entries;
    size_t count; /* 0 if the file is missing, damaged, static or for another word size */
    const char *names;
    size_t names_size;
};

/* Finds the first segment of `type`; for PT_LOAD, the one that holds `address`. */
static inline const ElfW(Phdr) * elf_segment(const struct mapped_file *file, uint32_t type, size_t address)
{
    const ElfW(Ehdr) *header = file_part(file, 0, sizeof *header, 1);
    if (!header || header->e_ident[EI_MAG0] != ELFMAG0 || header->e_ident[EI_MAG1] != ELFMAG1 ||
        header->e_phentsize != sizeof(ElfW(Phdr)))
        return NULL;
    const ElfW(Phdr) *segments = file_part(file, header->e_phoff, header->e_phnum * sizeof *segments, sizeof(size_t));
    for (size_t i = 0; segments && i < header->e_phnum; i++)
        if (segments[i].p_type == type && (type != PT_LOAD || address - segments[i].p_vaddr < segments[i].p_filesz))
            return &segments[i];
    return NULL;
}

static inline void elf_open(struct elf_file *file, const char *path)
{
    file->mapped = file_map(path);
    file->count = 0;
    const ElfW(Phdr) *dynamic = elf_segment(&file->mapped, PT_DYNAMIC, 0);
    if (!dynamic || dynamic->p_filesz > ELF_DYNAMIC_ENTRIES_MAX * sizeof *file->entries ||
        !(file->entries = file_part(&file->mapped, dynamic->p_offset, dynamic->p_filesz, sizeof(size_t))))
        return;
    size_t count = 0, table = 0, size = 0;
    for (; count < dynamic->p_filesz / sizeof *file->entries && file->entries[count].d_tag != DT_NULL; count++) {
        const ElfW(Dyn) *entry = &file->entries[count];
        table = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : table;
        size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
    }
    const ElfW(Phdr) *home = elf_segment(&file->mapped, PT_LOAD, table);
    file->names = home && size ? file_part(&file->mapped, home->p_offset + table - home->p_vaddr, size, 1) : NULL;
    file->names_size = size;
    if (file->names && !file->names[size - 1])
        file->count = count;
}

static inline void elf_close(const struct elf_file *file)
{
    file_unmap(&file->mapped);
}

/* The text of an entry, or NULL if that has another tag. It lasts until the file is closed. */
static inline const char *elf_name_at(const struct elf_file *file, size_t index, long tag)
{
    const ElfW(Dyn) *entry = &file->entries[index];
    return entry->d_tag == tag && entry->d_un.d_val < file->names_size ? file->names + entry->d_un.d_val : NULL;
}

/* The text of the first entry with `tag`, such as DT_SONAME, or NULL. */
static inline const char *elf_name(const struct elf_file *file, long tag)
{
    const char *name = NULL;
    for (size_t i = 0; i < file->count && !name; i++)
        name = elf_name_at(file, i, tag);
    return name;
}
