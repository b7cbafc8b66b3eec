/* Finds the files that the loader would open, and the stubs that replace those of another MPI. */
#include "launcher/redirect/search.h"

#include "launcher/redirect/module.h"
#include "launcher/redirect/texts.h"

/* /etc/ld.so.cache. Before glibc 2.32 a table of an older format comes first. */
struct old_cache {
    char magic[12];
    uint32_t count, entries[][3];
};

struct cache {
    char magic[20];
    uint32_t count, unused[6];
    struct cache_entry {
        uint32_t flags, name, path, unused[3]; /* the texts are offsets from the magic */
    } entries[];
};

bool may_be_other_mpi(const char *lib, const char *path)
{
    const char *below = text_after(path, lib);
    bool is_own = below && *below == '/' && (text_after(below, "/tutti/") || is_standard_soname(below + 1));
    return !is_own && text_after(base_name(path), "libmpi");
}

bool stub_find(const char *lib, const struct elf_file *library, char path[static PATH_MAX])
{
    const char *soname = elf_name(library, DT_SONAME);
    return soname && JOIN(path, PATH_MAX, lib, REDIRECT_FOLDER "/" REDIRECT_STUB, soname) < PATH_MAX &&
           syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

/* Makes the path from `length` bytes of `pattern`, in which $ORIGIN is the folder of `owner`, and from `name`. */
static bool try_path(struct search_file *file, const char *pattern, size_t length, const char *owner, const char *name)
{
    size_t used = 0, folder = (size_t)(base_name(owner) - owner);
    for (const char *end = pattern + length; pattern < end;) {
        const char *rest = text_after(pattern, "$ORIGIN");
        rest = rest ? rest : text_after(pattern, "${ORIGIN}");
        const char *from = !rest ? pattern : folder ? owner : ".";
        for (size_t i = 0; i < (rest && folder ? folder : 1) && used < PATH_MAX; i++)
            file->path[used++] = from[i];
        pattern = rest ? rest : pattern + 1;
    }
    if (JOIN(file->path + used, PATH_MAX - used, used && *name ? "/" : "", name) >= PATH_MAX - used)
        return false;
    elf_open(&file->elf, file->path);
    if (!file->elf.count)
        elf_close(&file->elf);
    return file->elf.count;
}

static bool try_folders(struct search_file *file, const char *list, const char *owner)
{
    for (bool has_more = list && *list; has_more; list++) {
        size_t length = length_before(list, ':');
        if (try_path(file, list, length, owner, file->name))
            return true;
        list += length;
        has_more = *list;
    }
    return false;
}

/* The text at `offset`, or an empty one if that does not end inside the file. */
static const char *text_at(const struct mapped_file *file, size_t offset)
{
    for (size_t end = offset; end < file->size; end++)
        if (!file->bytes[end])
            return file->bytes + offset;
    return "";
}

static bool try_cache(struct search_file *file)
{
    struct mapped_file mapped = file_map("/etc/ld.so.cache");
    const struct old_cache *old = file_part(&mapped, 0, sizeof *old, 1);
    size_t start = 0;
    if (old && text_after(old->magic, "ld.so-1.7.0"))
        start = (sizeof *old + old->count * sizeof *old->entries + 7) / 8 * 8;
    const struct cache *cache = file_part(&mapped, start, sizeof *cache, 1);
    bool is_valid = cache && text_after(cache->magic, "glibc-ld.so.cache1.1") &&
                    cache->count <= (mapped.size - start - sizeof *cache) / sizeof *cache->entries;
    bool is_found = false;
    for (size_t i = 0, size = length_before(file->name, '\0') + 1; is_valid && !is_found && i < cache->count; i++) {
        const char *name = file_part(&mapped, start + cache->entries[i].name, size, 1);
        if (name && same_text(name, file->name))
            is_found = try_path(file, "", 0, "", text_at(&mapped, start + cache->entries[i].path));
    }
    file_unmap(&mapped);
    return is_found;
}

static bool has_slash(const char *name)
{
    return base_name(name) != name;
}

static bool find_library(const struct search *search, struct search_file *file)
{
    const struct search_file *parent = file->needed_by;
    if (has_slash(file->name))
        return try_path(file, file->name, length_before(file->name, '\0'), parent->path, "");
    const char *run_path = elf_name(&parent->elf, DT_RUNPATH);
    for (const struct search_file *owner = parent; owner && !run_path; owner = owner->needed_by)
        if (!elf_name(&owner->elf, DT_RUNPATH) && try_folders(file, elf_name(&owner->elf, DT_RPATH), owner->path))
            return true;
    return try_folders(file, search->library_path, search->first->path) || try_folders(file, run_path, parent->path) ||
           try_cache(file) || try_folders(file, "/lib64:/usr/lib64:/lib:/usr/lib", "");
}

static struct search_file *add_file(struct search *search, const char *name, const struct search_file *needed_by)
{
    struct search_file *file = map_pages(sizeof *file, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1);
    if (!file)
        return NULL;
    file->name = name;
    file->needed_by = needed_by;
    *(search->last ? &search->last->next : &search->first) = file;
    return search->last = file;
}

/* A program's $ORIGIN is where its links lead. */
static void resolve_links(char path[static PATH_MAX])
{
    long descriptor = syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return;
    char number[16], *digit = number + sizeof number - 1, link[32];
    *digit = '\0';
    for (int rest = (int)descriptor; rest || !*digit; rest /= 10)
        *--digit = (char)('0' + rest % 10);
    JOIN(link, sizeof link, "/proc/self/fd/", digit);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, (size_t)PATH_MAX - 1);
    if (length > 0)
        path[length] = '\0';
    syscall(SYS_close, descriptor);
}

struct search_file *search_program(struct search *search, const char *name, const char *folders)
{
    struct search_file *file = add_file(search, name, NULL);
    if (file && (!folders || has_slash(name) ? try_path(file, "", 0, "", name) : try_folders(file, folders, "")))
        resolve_links(file->path);
    return file;
}

struct search_file *search_library(struct search *search, const char *name, const struct search_file *needed_by)
{
    struct search_file *file = add_file(search, name, needed_by);
    if (file && find_library(search, file) && may_be_other_mpi(search->lib, file->path) &&
        !stub_find(search->lib, &file->elf, file->stub))
        *file->stub = '\0';
    return file;
}

static bool is_new(const struct search *search, const char *name)
{
    for (const struct search_file *file = search->first; file; file = file->next)
        if (same_text(file->name, name))
            return false;
    return !search->is_loaded || !search->is_loaded(name);
}

void search_needs(struct search *search, struct search_file *file)
{
    for (; file; file = file->next) {
        for (size_t i = 0; !*file->stub && i < file->elf.count; i++) {
            const char *name = elf_name_at(&file->elf, i, DT_NEEDED);
            /* The C library needs no MPI, and is all that most programs need. */
            if (name && !text_after(name, "libc.so.") && !text_after(name, "ld-linux") && is_new(search, name))
                search_library(search, name, file);
        }
    }
}

void search_end(const struct search *search)
{
    for (struct search_file *file = search->first, *next; file; file = next) {
        next = file->next;
        if (file->elf.count)
            elf_close(&file->elf);
        syscall(SYS_munmap, file, sizeof *file);
    }
}
