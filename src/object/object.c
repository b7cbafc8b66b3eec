/* The table of objects, their lifetimes and their names. */
#include "object/object.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "object/attribute.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* More references than a program can ever release. */
#define IMMORTAL (INT64_MAX / 2)

/* The table starts in static storage, so that any constructor can predefine objects. */
static struct object *first_slots[FIRST_FREE_SLOT + 512];
static size_t capacity = COUNT_OF(first_slots);
/* Tables that have been replaced are not freed, since object_find_unlocked may still read them. */
static struct object **larger_tables[CHAR_BIT * sizeof(size_t)];
static int larger_table_count;
HOT_DATA struct object_table object_table = {.slots = first_slots, .size = FIRST_FREE_SLOT};

struct recent_objects recent_comms = {.handles = {(MPI_Comm)1}}, recent_datatypes = {.handles = {(MPI_Comm)1}};

static object_destructor *destructors[OBJECT_KINDS];
static const char *default_names[FIRST_FREE_SLOT];

static const struct {
    const char *name;
    int error_class;
    uintptr_t null_handle;
} kinds[OBJECT_KINDS] = {
    [OBJECT_COMM] = {"communicator", MPI_ERR_COMM, (uintptr_t)MPI_COMM_NULL},
    [OBJECT_DATATYPE] = {"datatype", MPI_ERR_TYPE, (uintptr_t)MPI_DATATYPE_NULL},
    [OBJECT_ERRHANDLER] = {"error handler", MPI_ERR_ERRHANDLER, (uintptr_t)MPI_ERRHANDLER_NULL},
    [OBJECT_FILE] = {"file", MPI_ERR_FILE, (uintptr_t)MPI_FILE_NULL},
    [OBJECT_GROUP] = {"group", MPI_ERR_GROUP, (uintptr_t)MPI_GROUP_NULL},
    [OBJECT_INFO] = {"info object", MPI_ERR_INFO, (uintptr_t)MPI_INFO_NULL},
    [OBJECT_KEYVAL] = {"attribute key", MPI_ERR_KEYVAL, (uintptr_t)MPI_KEYVAL_INVALID},
    [OBJECT_MESSAGE] = {"message", MPI_ERR_REQUEST, (uintptr_t)MPI_MESSAGE_NULL},
    [OBJECT_OP] = {"reduction operation", MPI_ERR_OP, (uintptr_t)MPI_OP_NULL},
    [OBJECT_REQUEST] = {"request", MPI_ERR_REQUEST, (uintptr_t)MPI_REQUEST_NULL},
    [OBJECT_SESSION] = {"session", MPI_ERR_SESSION, (uintptr_t)MPI_SESSION_NULL},
    [OBJECT_WIN] = {"window", MPI_ERR_WIN, (uintptr_t)MPI_WIN_NULL},
};

const char *object_kind_name(enum object_kind kind)
{
    return kinds[kind].name;
}

int object_error_class(enum object_kind kind)
{
    return kinds[kind].error_class;
}

uintptr_t object_null_handle(enum object_kind kind)
{
    return kinds[kind].null_handle;
}

void *object_find_and_remember(enum object_kind kind, MPI_Comm handle)
{
    struct object *object = object_look_up(kind, (uintptr_t)handle);
    if (object) {
        objects_recent(kind)->handles[abi_hash(object->handle)] = handle;
        objects_recent(kind)->objects[abi_hash(object->handle)] = object;
    }
    return object;
}

static uintptr_t take_slot(struct object *object)
{
    size_t slot = object_table.size;
    if (abi_slot(abi_handle(slot)) != slot)
        die("%zu MPI objects exist, which is all that the %s ABI has handles for; free some", slot, ABI_NAME);
    if (slot == capacity) {
        struct object **larger = allocate(2 * capacity, sizeof(struct object *));
        memcpy(larger, object_table.slots, capacity * sizeof(struct object *));
        larger_tables[larger_table_count++] = larger;
        capacity *= 2;
        __atomic_store_n(&object_table.slots, larger, __ATOMIC_RELEASE);
    }
    object_table.slots[slot] = object;
    __atomic_store_n(&object_table.size, slot + 1, __ATOMIC_RELEASE);
    return abi_handle(slot);
}

void *object_create(enum object_kind kind, size_t size, object_destructor *destroy)
{
    struct object *object = object_table.free[kind];
    uintptr_t handle;
    if (object) {
        object_table.free[kind] = object->next_free;
        handle = object->handle;
    } else {
        object = allocate(1, size);
        handle = take_slot(object);
    }
    memset(object, 0, size);
    object->handle = handle;
    object->kind = (uint8_t)kind;
    object->references = 1;
    destructors[kind] = destroy;
    return object;
}

void object_predefine(struct object *object, enum object_kind kind, uintptr_t handle)
{
    object->handle = handle;
    object->kind = object->open_kind = (uint8_t)kind;
    object->predefined = true;
    object->references = IMMORTAL;
    object_table.slots[abi_slot(handle)] = object;
}

void object_undefine(struct object *object)
{
    object_close(object);
    if (object->extras) {
        attributes_discard(object);
        free(object->extras->name);
        free(object->extras);
        object->extras = NULL;
    }
    if (object->errhandler)
        object_release((struct object *)object->errhandler);
    object->errhandler = NULL;
}

static void dismantle(struct object *object)
{
    object_undefine(object);
    if (destructors[object->kind] && !object->predefined)
        destructors[object->kind](object);
}

void object_destroy(struct object *object)
{
    enum object_kind kind = object->kind;
    dismantle(object);
    object->kind = OBJECT_NONE;
    object->handles = 0;
    object->next_free = object_table.free[kind];
    object_table.free[kind] = object;
}

void objects_free_all(void)
{
    struct object **slots = object_table.slots;
    size_t size = object_table.size;
    /* Leaked objects refer to each other in any order, so none may go until all have let go of what they hold. */
    for (size_t slot = FIRST_FREE_SLOT; slot < size; slot++)
        slots[slot]->references = IMMORTAL;
    for (size_t slot = 0; slot < size; slot++)
        if (slots[slot] && slots[slot]->kind != OBJECT_NONE)
            dismantle(slots[slot]);
    for (size_t slot = FIRST_FREE_SLOT; slot < size; slot++)
        free(slots[slot]);
    while (larger_table_count)
        free(larger_tables[--larger_table_count]);
    object_table = (struct object_table){.slots = first_slots, .size = FIRST_FREE_SLOT};
    capacity = COUNT_OF(first_slots);
}

struct object_extras *object_extras(struct object *object)
{
    if (!object->extras) {
        object->extras = allocate_zeroed(1, sizeof *object->extras);
        list_init(&object->extras->attributes);
    }
    return object->extras;
}

void object_set_default_name(const struct object *object, const char *name)
{
    default_names[abi_slot(object->handle)] = name;
}

/* The standard requires truncating a long name, and dropping trailing spaces. */
void object_set_name(struct object *object, const char *name)
{
    int length = (int)strnlen(name, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    struct object_extras *extras = object_extras(object);
    free(extras->name);
    extras->name = format_text("%.*s", length, name);
}

void object_get_name(const struct object *object, const char *null_name, char *name, int *length)
{
    const char *text = null_name;
    if (object)
        text = object->extras ? object->extras->name : NULL;
    if (object && !text && object->predefined)
        text = default_names[abi_slot(object->handle)];
    *length = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", text ? text : "");
}
