/* Reads from an executable's ELF sections which MPI it was built for, and what it needs of it. */
#include "launcher/program/abi_detection.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/tree.h"
#include "launcher/program/redirected.h"
#include "launcher/redirect/elf_names.h"
#include "launcher/redirect/module.h"
#include "launcher/redirect/search.h"

#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    SECTION_MAX = 64 << 20, /* this and the next two bound the time that a file can take */
    NAME_BYTES_MAX = 1024,
    IMPORTS_MAX = 1 << 16,
    MPI_CONSTANTS_MIN = 256 << 10, /* an MPI's messages alone take more, so smaller programs are not searched */
};

struct image {
    struct mapped_file file;
    size_t section_count, section_of_names;
    const ElfW(Shdr) * sections;
};

struct table {
    const void *entries;
    const char *names;
    size_t count, names_size;
};

struct imports {
    const char **names;
    size_t count;
};

static bool holds(const struct image *image, size_t offset, size_t size)
{
    return size <= SECTION_MAX && offset <= image->file.size && size <= image->file.size - offset;
}

/* A file that cannot be understood has no sections. */
static struct image image_open(const char *path)
{
    struct image image = {.file = file_map(path)};
    const ElfW(Ehdr) *header = file_part(&image.file, 0, sizeof *header, 1);
    if (header && memcmp(header, ELFMAG, SELFMAG) == 0 && header->e_shentsize == sizeof *image.sections &&
        header->e_shoff % sizeof(size_t) == 0 &&
        holds(&image, header->e_shoff, header->e_shnum * sizeof *image.sections)) {
        image.sections = (const void *)(image.file.bytes + header->e_shoff);
        image.section_count = header->e_shnum;
        image.section_of_names = header->e_shstrndx;
    }
    return image;
}

/* The first section of `type`, with its names; empty if there is none, or if it is damaged. */
static struct table table_of(const struct image *image, uint32_t type, size_t entry_size)
{
    for (size_t i = 0; i < image->section_count; i++) {
        const ElfW(Shdr) *section = &image->sections[i];
        if (section->sh_type != type || section->sh_link >= image->section_count)
            continue;
        const ElfW(Shdr) *names = &image->sections[section->sh_link];
        if (section->sh_offset % sizeof(size_t) || !holds(image, section->sh_offset, section->sh_size) ||
            !holds(image, names->sh_offset, names->sh_size) || !names->sh_size ||
            image->file.bytes[names->sh_offset + names->sh_size - 1])
            break;
        return (struct table){image->file.bytes + section->sh_offset, image->file.bytes + names->sh_offset,
                              section->sh_size / entry_size, names->sh_size};
    }
    return (struct table){0};
}

static const char *name_at(const struct table *table, size_t offset)
{
    const char *name = offset < table->names_size ? table->names + offset : "";
    return strnlen(name, NAME_BYTES_MAX) < NAME_BYTES_MAX ? name : "";
}

static bool defines_init(const struct table *table)
{
    const ElfW(Sym) *symbols = table->entries;
    for (size_t i = 0; i < table->count; i++) {
        const char *rest = text_after(name_at(table, symbols[i].st_name), "MPI_Init");
        if (rest && symbols[i].st_shndx != SHN_UNDEF && (!*rest || strcmp(rest, "_thread") == 0))
            return true;
    }
    return false;
}

/* For a stripped program: looks for text that each family's MPI_Init uses. */
static bool has_text_of_init(const struct image *image)
{
    static const char *const texts[] = {"MPIR_CVAR_DEBUG_HOLD", "ompi_mpi_init: "};
    for (size_t i = 0; i < image->section_count; i++) {
        const ElfW(Shdr) *section = &image->sections[i];
        if (section->sh_type != SHT_PROGBITS || section->sh_flags & (SHF_WRITE | SHF_EXECINSTR) ||
            !(section->sh_flags & SHF_ALLOC) || section->sh_size < MPI_CONSTANTS_MIN ||
            !holds(image, section->sh_offset, section->sh_size))
            continue;
        for (size_t text = 0; text < COUNT_OF(texts); text++)
            if (memmem(image->file.bytes + section->sh_offset, section->sh_size, texts[text], strlen(texts[text])))
                return true;
        break; /* the constants come before the unwinding tables */
    }
    return false;
}

/* A section's name survives `strip`. */
static bool contains_tutti(const struct image *image)
{
    if (image->section_of_names >= image->section_count)
        return false;
    const ElfW(Shdr) *names = &image->sections[image->section_of_names];
    return holds(image, names->sh_offset, names->sh_size) &&
           memmem(image->file.bytes + names->sh_offset, names->sh_size, STATIC_SECTION, sizeof STATIC_SECTION);
}

static bool contains_mpi(const struct image *image)
{
    struct table all = table_of(image, SHT_SYMTAB, sizeof(ElfW(Sym)));
    struct table dynamic = table_of(image, SHT_DYNSYM, sizeof(ElfW(Sym)));
    return all.count ? defines_init(&all) : defines_init(&dynamic) || has_text_of_init(image);
}

static bool has_pmi_client(const struct image *image)
{
    size_t size = (size_t)min64((int64_t)image->file.size, SECTION_MAX);
    return memmem(image->file.bytes, size, "PMI_PORT", sizeof "PMI_PORT") ||
           memmem(image->file.bytes, size, "PMIx_Init", sizeof "PMIx_Init");
}

static bool looks_like_mpi(const char *name)
{
    static const char *const prefixes[] = {"MPI",   "PMPI",   "mpi_",    "mpix_",   "pmpi",     "ompi_",
                                           "OMPI_", "__mpi_", "__ompi_", "_ZN3MPI", "_ZNK3MPI", "QMPI_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_after(name, prefixes[i]))
            return true;
    return false;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorted. An executable defines the objects that it imports, and the loader fills them. */
static struct imports mpi_imports(const struct image *image)
{
    struct table table = table_of(image, SHT_DYNSYM, sizeof(ElfW(Sym)));
    const ElfW(Sym) *symbols = table.entries;
    struct imports imports = {allocate(table.count + 1, sizeof(char *)), 0};
    for (size_t i = 0; i < table.count && imports.count < IMPORTS_MAX; i++)
        if ((symbols[i].st_shndx == SHN_UNDEF || ELF32_ST_TYPE(symbols[i].st_info) == STT_OBJECT) &&
            ELF32_ST_BIND(symbols[i].st_info) != STB_WEAK && looks_like_mpi(name_at(&table, symbols[i].st_name)))
            imports.names[imports.count++] = name_at(&table, symbols[i].st_name);
    qsort(imports.names, imports.count, sizeof(char *), compare_names);
    return imports;
}

static void drop_defined(struct imports *imports, const struct image *library)
{
    struct table table = table_of(library, SHT_DYNSYM, sizeof(ElfW(Sym)));
    const ElfW(Sym) *symbols = table.entries;
    for (size_t i = 0; i < table.count && imports->count; i++) {
        const char *name = name_at(&table, symbols[i].st_name);
        const char **found = bsearch(&name, imports->names, imports->count, sizeof name, compare_names);
        if (found && symbols[i].st_shndx != SHN_UNDEF)
            memmove(found, found + 1, (size_t)(imports->names + --imports->count - found) * sizeof name);
    }
}

/* Returns the family of Tutti's library with this soname, or NULL if there is none. */
static const char *serve(const char *soname, struct imports *imports)
{
    const char *family = NULL;
    for (size_t i = 0; i < COUNT_OF(abis) && !family; i++) {
        if (i == STANDARD_ABI && !is_standard_soname(soname))
            continue;
        char *relative = format_text("%s/%s", abis[i].folder, soname), *path = tree_path(relative);
        struct image library = image_open(path);
        family = library.file.bytes ? abis[i].family : NULL;
        drop_defined(imports, &library);
        file_unmap(&library.file);
        free(path);
        free(relative);
    }
    return family;
}

/* Starts the loader as `ldd -r` does, but redirected. Returns 0 if that fails. */
static pid_t start_loader(const char *path, int output)
{
    const char *search = getenv("LD_LIBRARY_PATH"), *preload = getenv("LD_PRELOAD");
    char *searched = format_text("LD_LIBRARY_PATH=%s", search ? search : "");
    char *preloaded = format_text("LD_PRELOAD=%s", preload ? preload : "");
    char **environment = redirected_environment(
        (char *[]){"LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1", "LD_BIND_NOW=1", searched, preloaded, NULL}, path);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    pid_t loader;
    int error = posix_spawn(&loader, path, &actions, NULL, (char *[]){(char *)path, NULL}, environment);
    posix_spawn_file_actions_destroy(&actions);
    free(preloaded);
    free(searched);
    free(environment);
    return error ? 0 : loader;
}

/* The first of `suspects` that none of the program's other libraries defines either, or NULL. */
static const char *first_undefined(const char *path, const struct imports *suspects)
{
    int ends[2];
    if (!suspects->count || pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    pid_t loader = start_loader(path, ends[1]);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    const char **found = NULL;
    bool complete = true; /* a library that is not found may be the one to define it */
    char *line = NULL;
    for (size_t room = 0; output && getline(&line, &room, output) > 0;) {
        complete &= !strstr(line, "=> not found");
        line[strcspn(line, "\t,\n")] = '\0';
        const char *name = text_after(line, "undefined symbol: ");
        if (name && !found)
            found = bsearch(&name, suspects->names, suspects->count, sizeof name, compare_names);
    }
    free(line);
    (void)(output ? fclose(output) : close(ends[0]));
    if (loader)
        waitpid(loader, NULL, 0);
    return found && complete ? *found : NULL;
}

/* For such a program the loader ignores LD_LIBRARY_PATH and LD_PRELOAD. */
static bool gains_privileges(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    return (file.st_mode & S_ISUID && file.st_uid != getuid()) || (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static struct table dynamic_table_of(const struct image *image)
{
    struct table table = table_of(image, SHT_DYNAMIC, sizeof(ElfW(Dyn)));
    return table.count <= ELF_DYNAMIC_ENTRIES_MAX ? table : (struct table){0};
}

static const char *needed_at(const struct table *dynamic, size_t index)
{
    const ElfW(Dyn) *entry = (const ElfW(Dyn) *)dynamic->entries + index;
    return entry->d_tag == DT_NEEDED ? name_at(dynamic, entry->d_un.d_val) : "";
}

bool abi_is_standard(const char *path)
{
    struct image image = image_open(path);
    struct table dynamic = dynamic_table_of(&image);
    bool is_standard = false;
    for (size_t i = 0; i < dynamic.count; i++)
        is_standard |= is_standard_soname(needed_at(&dynamic, i));
    file_unmap(&image.file);
    return is_standard;
}

char *abi_find_mix(const char *path)
{
    char *lib = tree_path("lib");
    struct search search = {.lib = lib, .library_path = getenv("LD_LIBRARY_PATH")};
    struct abi_mix mix = {0};
    search_needs(&search, search_program(&search, path, NULL));
    for (const struct search_file *file = search.first; file; file = file->next)
        for (size_t i = 0; i < file->elf.count; i++) {
            const char *needed = elf_name_at(&file->elf, i, DT_NEEDED);
            abi_mix_add(&mix, file->path, needed ? abi_of_soname(needed) : NULL);
        }
    char *refusal = abi_mix_refusal(&mix);
    search_end(&search);
    free(lib);
    return refusal;
}

struct detected_abi abi_detect(const char *path)
{
    struct detected_abi abi = {0};
    struct image image = image_open(path);
    struct imports imports = mpi_imports(&image);
    struct table dynamic = dynamic_table_of(&image);
    for (size_t i = 0; i < dynamic.count && !abi.refusal; i++) {
        const char *soname = needed_at(&dynamic, i);
        if (is_mpi_soname(soname) && !(abi.family = serve(soname, &imports)))
            abi.refusal = format_text("it needs %s" REDIRECT_UNKNOWN REDIRECT_WAY_OUT, soname);
    }
    bool is_privileged = abi.family && gains_privileges(path);
    const char *symbol = abi.family && !is_privileged ? first_undefined(path, &imports) : NULL;
    if (is_privileged && abi.family != abis[STANDARD_ABI].family)
        abi.refusal = format_text("it is set-user-ID or set-group-ID, or has capabilities, so the loader would give "
                                  "it %s in place of Tutti" REDIRECT_WAY_OUT,
                                  abi.family);
    else if (symbol)
        abi.refusal =
            format_text("it was built for %s and needs %s, which Tutti lacks" REDIRECT_WAY_OUT, abi.family, symbol);
    else if (!abi.family && !abi.refusal && contains_mpi(&image) && !contains_tutti(&image) &&
             !(abi.is_static = has_pmi_client(&image)))
        abi.refusal =
            duplicate_text("it is linked statically to another MPI, which speaks neither PMI nor PMIx, so each "
                           "process would be rank 0; rebuild it with Tutti's mpicc or mpifort");
    free(imports.names);
    file_unmap(&image.file);
    return abi;
}
