/* Finds the files that the loader would open. */
#include "launcher/redirect/search.h"

#include "base/text.h"
#include "launcher/redirect/environment.h"
#include "launcher/redirect/stubs.h"

#include <string.h>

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

bool search_open(struct object *object)
{
    elf_open(&object->file, object->path);
    if (!object->file.count)
        elf_close(&object->file);
    return object->file.count;
}

/* Makes the path from `length` bytes of `pattern`, in which $ORIGIN is the folder of `owner`, and from `name`. */
static bool try_path(struct object *object, const char *pattern, size_t length, const char *owner, const char *name)
{
    size_t used = 0, folder = (size_t)(base_name(owner) - owner);
    for (const char *end = pattern + length; pattern < end;) {
        const char *rest = text_after(pattern, "$ORIGIN");
        rest = rest ? rest : text_after(pattern, "${ORIGIN}");
        size_t size = rest && folder ? folder : 1;
        if (size >= PATH_MAX - used)
            return false;
        memcpy(object->path + used, !rest ? pattern : folder ? owner : ".", size);
        used += size;
        pattern = rest ? rest : pattern + 1;
    }
    return JOIN(object->path + used, PATH_MAX - used, used && *name ? "/" : "", name) < PATH_MAX - used &&
           search_open(object);
}

static bool try_folders(struct object *object, const char *list, const char *owner)
{
    for (bool has_more = list && *list; has_more; list++) {
        size_t length = strcspn(list, ":");
        if (try_path(object, list, length, owner, object->name))
            return true;
        list += length;
        has_more = *list;
    }
    return false;
}

static bool try_cache(struct object *object)
{
    struct mapped_file file = file_map("/etc/ld.so.cache");
    const struct old_cache *old = file_part(&file, 0, sizeof *old, 1);
    size_t start = 0;
    if (old && text_after(old->magic, "ld.so-1.7.0"))
        start = (sizeof *old + old->count * sizeof *old->entries + 7) / 8 * 8;
    const struct cache *cache = file_part(&file, start, sizeof *cache, 1);
    bool is_valid = cache && memcmp(cache->magic, "glibc-ld.so.cache1.1", sizeof cache->magic) == 0 &&
                    cache->count <= (file.size - start - sizeof *cache) / sizeof *cache->entries;
    bool is_found = false;
    for (size_t i = 0, length = strlen(object->name) + 1; is_valid && !is_found && i < cache->count; i++) {
        const char *name = file_part(&file, start + cache->entries[i].name, length, 1);
        const char *path = file_part(&file, start + cache->entries[i].path, 1, 1);
        if (name && path && memcmp(name, object->name, length) == 0)
            is_found = try_path(object, path, strnlen(path, (size_t)(file.bytes + file.size - path)), "", "");
    }
    file_unmap(&file);
    return is_found;
}

bool search_object(struct object *object)
{
    const struct object *parent = object->needed_by, *program = parent;
    if (strchr(object->name, '/'))
        return try_path(object, object->name, strlen(object->name), parent->path, "");
    const char *run_path = elf_name(&parent->file, DT_RUNPATH);
    for (const struct object *owner = parent; owner; owner = owner->needed_by) {
        if (!run_path && !elf_name(&owner->file, DT_RUNPATH) &&
            try_folders(object, elf_name(&owner->file, DT_RPATH), owner->path))
            return true;
        program = owner;
    }
    return try_folders(object, redirect_search_path, program->path) || try_folders(object, run_path, parent->path) ||
           try_cache(object) || try_folders(object, "/lib64:/usr/lib64:/lib:/usr/lib", "");
}
