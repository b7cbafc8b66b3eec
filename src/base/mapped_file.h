/* A file that is mapped for reading. It calls nothing but `syscall`, so that the redirect module can use it. */
#pragma once

#include "base/compiler.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct mapped_file {
    const char *bytes;
    size_t size;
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
