/* The store of published names: a search tree, whose records are also listed by publisher. */
#include "names/name_store.h"

#include "base/memory.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

struct name_record {
    struct list link, *publisher;
    char text[]; /* the name and then the value, each with a final zero */
};

struct control_message name_request(enum name_verb verb, const char *name, const char *value,
                                    char bytes[static 2 * NAME_BYTES])
{
    int length = snprintf(bytes, (size_t)2 * NAME_BYTES, "%.*s%c%.*s", NAME_BYTES - 1, name, '\0', NAME_BYTES - 1,
                          verb == NAME_PUBLISH ? value : "");
    return (struct control_message){CONTROL_NAME, .value = verb, .bytes = bytes, .length = (size_t)length};
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(((const struct name_record *)one)->text, ((const struct name_record *)other)->text);
}

static const char *value_of(const struct name_record *record)
{
    return strchr(record->text, '\0') + 1;
}

static void erase(struct name_store *store, struct name_record *record)
{
    tdelete(record, &store->tree, compare_names);
    store->count--;
    list_remove(&record->link);
    free(record);
}

/* The store keeps `asked` if it is published. */
static enum name_result serve(struct name_store *store, int verb, struct name_record *asked, const char **text)
{
    struct name_record **found = tfind(asked, &store->tree, compare_names);
    if (strlen(asked->text) >= NAME_BYTES || strlen(value_of(asked)) >= NAME_BYTES) {
        *text = "the name or its value is too long";
        return NAME_FAILED;
    }
    if (verb == NAME_PUBLISH) {
        if (found)
            return NAME_TAKEN;
        if ((store->limit && store->count == store->limit) || !tsearch(asked, &store->tree, compare_names)) {
            *text = "it holds as many names as it can";
            return NAME_FAILED;
        }
        list_append(asked->publisher, &asked->link);
        store->count++;
    } else if (found && verb == NAME_LOOKUP) {
        *text = value_of(*found);
    } else if (found && verb == NAME_UNPUBLISH && (*found)->publisher == asked->publisher) {
        erase(store, *found);
    } else {
        return NAME_UNKNOWN;
    }
    return NAME_OK;
}

struct control_message name_store_answer(struct name_store *store, struct list *published,
                                         const struct control_message *request)
{
    /* Both texts end within the record, whatever zeros the request has. */
    size_t length = (size_t)min64((int64_t)request->length, (int64_t)2 * NAME_BYTES);
    struct name_record *asked = allocate_zeroed(1, sizeof *asked + length + 2);
    asked->publisher = published;
    memcpy(asked->text, request->bytes, length);
    const char *text = "";
    enum name_result result = serve(store, request->value, asked, &text);
    if (!asked->link.next)
        free(asked);
    return (struct control_message){CONTROL_NAME_ANSWER, request->rank, (int)result, text, strlen(text), request->host};
}

void name_store_forget(struct name_store *store, struct list *published)
{
    LIST_FOR_EACH(link, published)
        erase(store, CONTAINER_OF(link, struct name_record, link));
}
