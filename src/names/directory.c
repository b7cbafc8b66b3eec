/* The names that a server keeps. */
#include "names/directory.h"

#include "base/memory.h"

#include <search.h>
#include <string.h>

struct name_record {
    char *name, *value;
    struct list link, *publisher;
};

static int compare(const void *one, const void *other)
{
    return strcmp(((const struct name_record *)one)->name, ((const struct name_record *)other)->name);
}

static void free_record(struct name_record *entry)
{
    free(entry->name);
    free(entry->value);
    free(entry);
}

static bool add(struct directory *directory, struct list *published, const char *name, const char *value)
{
    struct name_record *entry = allocate(1, sizeof *entry);
    *entry = (struct name_record){duplicate_text(name), duplicate_text(value), .publisher = published};
    if (!tsearch(entry, &directory->tree, compare)) {
        free_record(entry);
        return false;
    }
    list_append(published, &entry->link);
    directory->count++;
    return true;
}

static void erase(struct directory *directory, struct name_record *entry)
{
    tdelete(entry, &directory->tree, compare);
    directory->count--;
    list_remove(&entry->link);
    free_record(entry);
}

static enum server_result serve(struct directory *directory, struct list *published,
                                const struct control_message *request, const char **text)
{
    const char *name = request->bytes, *value = name + min64((int64_t)strlen(name) + 1, (int64_t)request->length);
    struct name_record **found = tfind(&(struct name_record){.name = (char *)name}, &directory->tree, compare);
    if (strlen(name) >= SERVER_NAME_LIMIT || strlen(value) >= SERVER_VALUE_LIMIT) {
        *text = "the name or its value is too long";
        return SERVER_FAILED;
    }
    if (request->value == NAME_PUBLISH) {
        if (found)
            return SERVER_NAME_TAKEN;
        if (directory->count == DIRECTORY_NAMES_LIMIT || !add(directory, published, name, value)) {
            *text = "it holds as many names as it can";
            return SERVER_FAILED;
        }
    } else if (found && request->value == NAME_LOOKUP) {
        *text = (*found)->value;
    } else if (found && request->value == NAME_UNPUBLISH && (*found)->publisher == published) {
        erase(directory, *found);
    } else {
        return SERVER_NO_SUCH_NAME;
    }
    return SERVER_OK;
}

struct control_message directory_answer(struct directory *directory, struct list *published,
                                        const struct control_message *request)
{
    const char *text = "";
    enum server_result result = serve(directory, published, request, &text);
    return (struct control_message){CONTROL_NAME_ANSWER, .value = (int)result, .bytes = text, .length = strlen(text)};
}

void directory_forget(struct directory *directory, struct list *published)
{
    LIST_FOR_EACH(link, published)
        erase(directory, CONTAINER_OF(link, struct name_record, link));
}
