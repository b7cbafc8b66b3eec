/* Reads names from the dynamic section of an ELF file. The redirect module uses it before the C library and the
 * sanitizers are initialised, so it calls nothing but `syscall`. */
#pragma once

#include "base/compiler.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A program has some tens. */
enum { ELF_DYNAMIC_ENTRIES_MAX = 4096 };

struct mapped_file {
    const char *bytes;
    size_t size;
};

struct elf_file {
    struct mapped_file mapped;
    const ElfW(Dyn) * entries;
    size_t count; /* 0 if the file is missing, damaged, static or for another word size */
    const char *names;
    size_t names_size;
};

/* A private mapping, or NULL. */
static inline void *map_pages(size_t size, long protection, long flags, long descriptor)
{
#ifdef SYS_mmap2
    const long map = SYS_mmap2;
#else
    const long map = SYS_mmap;
#endif
    void *pages = (void *)syscall(map, NULL, size, protection, MAP_PRIVATE | flags, descriptor, 0L); // NOLINT(*-to-ptr)
    return pages == MAP_FAILED ? NULL : pages;
}

/* The result is empty on failure. */
static inline struct mapped_file file_map(const char *path)
{
    long descriptor = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return (struct mapped_file){NULL, 0};
    long size = syscall(SYS_lseek, descriptor, 0L, SEEK_END);
    void *bytes = size > 0 ? map_pages((size_t)size, PROT_READ, 0, descriptor) : NULL;
    syscall(SYS_close, descriptor);
    return (struct mapped_file){bytes, bytes ? (size_t)size : 0};
}

static inline void file_unmap(const struct mapped_file *file)
{
    if (file->bytes)
        syscall(SYS_munmap, file->bytes, file->size);
}

/* NULL unless the file has that many bytes there, at a multiple of `alignment`. */
static inline const void *file_part(const struct mapped_file *file, size_t offset, size_t size, size_t alignment)
{
    bool fits = file->bytes && offset <= file->size && size <= file->size - offset && offset % alignment == 0;
    return fits ? file->bytes + offset : NULL;
}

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
