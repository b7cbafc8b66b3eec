/* Reads the flags that gfortran records under -frecord-gcc-switches or -g, or else the sizes of mpif.h's blocks. */
#include "bindings/fortran/compiled.h"

#include "abi/abi.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Every rank reads this much at most, however large the debugging information is. */
enum { SEARCHED_BYTES_MAX = 1 << 20 };

struct bytes {
    const char *start;
    size_t size;
};

static const struct sized_block {
    const char *symbol;
    size_t usual_size;
    enum resized if_larger;
} blocks[] = {
#ifdef ABI_IS_MPICH
    {"mpipriv1_", (2 + MPI_F_STATUS_SIZE) * sizeof(int), RESIZED_INTEGER},
#elif ABI_IS_STANDARD
    {"tuttireal_", sizeof(float), RESIZED_REAL},
    {"tuttidouble_", sizeof(double), RESIZED_DOUBLE},
#else
    {"mpi_fortran_status_ignore_", MPI_F_STATUS_SIZE * sizeof(int), RESIZED_INTEGER},
#endif
};

/* Empty unless it lies within the whole. */
static struct bytes part_of(struct bytes whole, size_t offset, size_t size)
{
    bool fits = offset < whole.size && size <= whole.size - offset;
    return fits ? (struct bytes){whole.start + offset, size} : (struct bytes){"", 0};
}

static bool has_text_at(struct bytes strings, size_t offset, const char *text)
{
    struct bytes found = part_of(strings, offset, strlen(text) + 1);
    return found.size && memcmp(found.start, text, found.size) == 0;
}

static struct bytes section_named(struct bytes file, const char *name)
{
    const ElfW(Ehdr) *header = (const void *)file.start;
    struct bytes table = part_of(file, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)));
    const ElfW(Shdr) *sections = (const void *)table.start;
    size_t count = table.size / sizeof *sections;
    if (header->e_shstrndx >= count)
        return (struct bytes){"", 0};
    struct bytes names = part_of(file, sections[header->e_shstrndx].sh_offset, sections[header->e_shstrndx].sh_size);
    for (size_t i = 0; i < count; i++)
        if (has_text_at(names, sections[i].sh_name, name) && !(sections[i].sh_flags & SHF_COMPRESSED))
            return part_of(file, sections[i].sh_offset, sections[i].sh_size);
    return (struct bytes){"", 0};
}

/* Each different command line is one string, which starts with the compiler's name. False if there is none. */
static bool read_command_lines(struct bytes strings, struct compiled *compiled)
{
    static const char compiler[] = "GNU Fortran";
    const char *at = strings.start, *end = at + min64((int64_t)strings.size, SEARCHED_BYTES_MAX), *line_end;
    struct compiled found = {.in_all_units = ~0U};
    while ((at = memmem(at, (size_t)(end - at), compiler, strlen(compiler))) &&
           (line_end = memchr(at, '\0', (size_t)(end - at)))) {
        struct kind_flags flags = {0};
        while ((at = strchr(at, ' ')))
            kind_flags_add(&flags, ++at);
        found.in_all_units &= kind_flags_resize(flags);
        found.in_some_units |= kind_flags_resize(flags);
        *compiled = found;
        at = line_end;
    }
    return found.in_all_units != ~0U;
}

static const ElfW(Sym) * symbol_named(struct bytes file, const char *name)
{
    struct bytes table = section_named(file, ".dynsym"), names = section_named(file, ".dynstr");
    const ElfW(Sym) *symbols = (const void *)table.start;
    for (size_t i = 0; i < table.size / sizeof *symbols; i++)
        if (ELF32_ST_TYPE(symbols[i].st_info) == STT_OBJECT && has_text_at(names, symbols[i].st_name, name))
            return &symbols[i];
    return NULL;
}

static unsigned read_block_sizes(struct bytes file)
{
    unsigned resized = 0;
    for (const struct sized_block *block = blocks; block < blocks + COUNT_OF(blocks); block++) {
        const ElfW(Sym) *symbol = symbol_named(file, block->symbol);
        if (symbol && symbol->st_size >= 2 * block->usual_size)
            resized |= block->if_larger;
    }
    return resized;
}

struct compiled fortran_compiled(const char *path)
{
    struct compiled compiled = {0};
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return compiled;
    size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    void *start = size < sizeof(ElfW(Ehdr)) ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (start == MAP_FAILED)
        return compiled;
    struct bytes file = {start, size};
    if (!read_command_lines(section_named(file, ".GCC.command.line"), &compiled) &&
        !read_command_lines(section_named(file, ".debug_str"), &compiled))
        compiled.in_all_units = compiled.in_some_units = read_block_sizes(file);
#if ABI_IS_STANDARD
    /* -flto and --gc-sections drop the first block, and a version script hides the second. */
    compiled.has_own_mpif_h = symbol_named(file, "tuttidargs_") || symbol_named(file, "tuttireal_");
#endif
    munmap(start, size);
    return compiled;
}
