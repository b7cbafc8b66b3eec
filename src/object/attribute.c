/* Attribute keys, the attributes on an object, and the predefined attributes of communicators. */
#include "object/attribute.h"

#include "base/lock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "job/job.h"
#include "object/error.h"
#include "object/error_code.h"
#include "object/origin.h"

#include <limits.h>
#include <search.h>
#include <string.h>

/* A keyval stays valid after it is freed, until the last attribute that uses it is deleted. */
struct keyval {
    struct object object;
    enum object_kind serves;
    enum language language;
    bool freed;
    attribute_function *copy, *delete;
    void *extra_state;
};

/* C sees a Fortran attribute as a pointer to its integer, and Fortran a C attribute as its address. */
struct attribute_value {
    enum language language;
    union {
        void *pointer;
        MPI_Aint address;
        int integer;
    };
};

struct attribute {
    struct list link;
    struct keyval *keyval;   /* retained */
    struct attribute *older; /* with the same key, as when a delete callback sets it again */
    struct attribute_value value;
    bool leaving; /* its delete callback is running, and that caller will remove it */
};

const atomic_bool *attribute_clocks_differ;

static void *as_c(const struct attribute_value *value)
{
    return value->language == LANGUAGE_C ? value->pointer : (void *)&value->address;
}

static MPI_Aint as_fortran(const struct attribute_value *value)
{
    return value->language == LANGUAGE_OLD_FORTRAN ? value->integer : value->address;
}

static struct attribute_value from_fortran(MPI_Aint number, enum language language)
{
    if (language == LANGUAGE_OLD_FORTRAN)
        return (struct attribute_value){language, .integer = (int)number};
    return (struct attribute_value){language, .address = number};
}

static const int *predefined_value(int key)
{
    static const int largest_tag = INT_MAX, no_rank = MPI_PROC_NULL, every_rank = MPI_ANY_SOURCE, no = 0, yes = 1;
    switch (key) {
    case MPI_TAG_UB:
        return &largest_tag;
    case MPI_HOST:
        return &no_rank;
    case MPI_IO:
        return &every_rank;
    case MPI_WTIME_IS_GLOBAL:
        return job.local_size == job.size && !*attribute_clocks_differ ? &yes : &no;
    case MPI_APPNUM:
        return &job.appnum;
    case MPI_UNIVERSE_SIZE:
        return &job.universe_size;
    case MPI_LASTUSEDCODE:
        return &error_last_class;
    case MPIX_FT:
        return settings.fault_tolerance ? &yes : &no;
    default:
        return NULL;
    }
}

static int key_of(const struct keyval *keyval)
{
    return (int)keyval->object.handle;
}

/* Null, with the failure recorded, unless the program made this key for this kind of object. */
static struct keyval *keyval_find(enum object_kind serves, int key)
{
    struct keyval *keyval = object_find(OBJECT_KEYVAL, (uintptr_t)key);
    if (keyval && keyval->serves == serves)
        return keyval;
    if (keyval)
        fail(MPI_ERR_KEYVAL, "keyval %d was made for a %s, not for a %s", key, object_kind_name(keyval->serves),
             object_kind_name(serves));
    else if (predefined_value(key))
        fail(MPI_ERR_KEYVAL, "keyval %d is predefined, and can only be read from a communicator", key);
    else
        bad_handle("keyval", OBJECT_KEYVAL, (uintptr_t)key);
    return NULL;
}

void keyval_create(enum object_kind serves, attribute_function *copy, attribute_function *delete, int *key,
                   void *extra_state)
{
    struct keyval *keyval = object_create(OBJECT_KEYVAL, sizeof *keyval, NULL);
    keyval->serves = serves;
    keyval->copy = copy;
    keyval->delete = delete;
    keyval->extra_state = extra_state;
    *key = (int)object_hand_out(&keyval->object);
    if (origins_are_kept())
        origin_add(&keyval->object, key, 0);
}

int keyval_set_language(int key, enum language language)
{
    struct keyval *keyval = object_find(OBJECT_KEYVAL, (uintptr_t)key);
    if (!keyval)
        return bad_handle("keyval", OBJECT_KEYVAL, (uintptr_t)key);
    keyval->language = language;
    return MPI_SUCCESS;
}

int keyval_free(enum object_kind serves, int *key)
{
    struct keyval *keyval = keyval_find(serves, *key);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    /* Libraries free a key in its delete callback, which runs once for each object that has the key. */
    if (!keyval->freed) {
        keyval->freed = true;
        keyval->object.origin.site = 0;
        object_release(&keyval->object);
    }
    *key = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

static int callback_error(int code, const char *which, const struct keyval *keyval)
{
    if (code == MPI_SUCCESS)
        return code;
    return fail(error_is_known(code) ? code : MPI_ERR_OTHER, "the %s callback of keyval %d returned %d", which,
                key_of(keyval), code);
}

/* Calls the delete function if `copy` is null. */
static int call_fortran(const struct keyval *keyval, uintptr_t handle, MPI_Aint number, struct attribute_value *copy,
                        int *keep)
{
    int object = abi_handle_to_int(handle, object_null_handle(keyval->serves)), key = key_of(keyval),
        code = MPI_SUCCESS;
    struct attribute_value value = from_fortran(number, keyval->language);
    struct attribute_value state = from_fortran((MPI_Aint)keyval->extra_state, keyval->language);
    lock_release();
    if (copy) {
        *copy = value;
        ((void (*)(int *, int *, void *, void *, void *, int *, int *))keyval->copy)(
            &object, &key, as_c(&state), as_c(&value), as_c(copy), keep, &code);
    } else {
        ((void (*)(int *, int *, void *, void *, int *))keyval->delete)(&object, &key, as_c(&value), as_c(&state),
                                                                        &code);
    }
    lock_acquire();
    return callback_error(code, copy ? "copy" : "delete", keyval);
}

static int call_copy(const struct keyval *keyval, uintptr_t handle, const struct attribute_value *original,
                     struct attribute_value *copied, int *keep)
{
    if (keyval->language != LANGUAGE_C)
        return call_fortran(keyval, handle, as_fortran(original), copied, keep);
    void *value = as_c(original), **copy = &copied->pointer;
    attribute_function *function = keyval->copy;
    /* In each ABI, the three predefined copy functions have one value, which need not be an address. */
    if (!function || function == (attribute_function *)MPI_COMM_DUP_FN) {
        *copied = *original;
        *keep = function != NULL;
        return MPI_SUCCESS;
    }
    int key = key_of(keyval), code;
    void *state = keyval->extra_state;
    lock_release();
    if (keyval->serves == OBJECT_COMM)
        code = ((MPI_Comm_copy_attr_function *)function)((MPI_Comm)handle, key, state, value, copy, keep);
    else /* Windows are never duplicated. */
        code = ((MPI_Type_copy_attr_function *)function)((MPI_Datatype)handle, key, state, value, copy, keep);
    lock_acquire();
    return callback_error(code, "copy", keyval);
}

static int call_delete(const struct keyval *keyval, uintptr_t handle, const struct attribute_value *held)
{
    if (keyval->language != LANGUAGE_C)
        return call_fortran(keyval, handle, as_fortran(held), NULL, NULL);
    void *value = as_c(held);
    attribute_function *function = keyval->delete;
    if (!function)
        return MPI_SUCCESS;
    int key = key_of(keyval), code;
    lock_release();
    if (keyval->serves == OBJECT_COMM)
        code = ((MPI_Comm_delete_attr_function *)function)((MPI_Comm)handle, key, value, keyval->extra_state);
    else if (keyval->serves == OBJECT_DATATYPE)
        code = ((MPI_Type_delete_attr_function *)function)((MPI_Datatype)handle, key, value, keyval->extra_state);
    else
        code = ((MPI_Win_delete_attr_function *)function)((MPI_Win)handle, key, value, keyval->extra_state);
    lock_acquire();
    return callback_error(code, "delete", keyval);
}

static struct attribute *attribute_at(struct list *link)
{
    return CONTAINER_OF(link, struct attribute, link);
}

static int compare_keys(const void *one, const void *other)
{
    int left = key_of(((const struct attribute *)one)->keyval),
        right = key_of(((const struct attribute *)other)->keyval);
    return (left > right) - (left < right);
}

/* The newest attribute with this key, or with any key if `keyval` is null. */
static struct attribute *find(const struct object *object, const struct keyval *keyval)
{
    if (!object->extras || list_is_empty(&object->extras->attributes))
        return NULL;
    struct attribute *newest = attribute_at(object->extras->attributes.previous);
    if (!keyval || newest->keyval == keyval)
        return newest;
    struct attribute **place =
        tfind(&(struct attribute){.keyval = (struct keyval *)keyval}, &object->extras->attributes_by_key, compare_keys);
    return place ? *place : NULL;
}

static void append(struct object_extras *extras, struct keyval *keyval, struct attribute_value value)
{
    struct attribute *attribute = allocate(1, sizeof *attribute);
    *attribute = (struct attribute){.keyval = object_retain(&keyval->object), .value = value};
    list_append(&extras->attributes, &attribute->link);
    struct attribute **place = tsearch(attribute, &extras->attributes_by_key, compare_keys);
    if (!place)
        die_of_memory("another attribute");
    attribute->older = *place == attribute ? NULL : *place;
    *place = attribute;
}

static void discard(struct object_extras *extras, struct attribute *attribute)
{
    struct attribute **place = tfind(attribute, &extras->attributes_by_key, compare_keys);
    if (*place == attribute && !attribute->older) {
        tdelete(attribute, &extras->attributes_by_key, compare_keys);
    } else {
        while (*place != attribute)
            place = &(*place)->older;
        *place = attribute->older;
    }
    list_remove(&attribute->link);
    object_release(&attribute->keyval->object);
    free(attribute);
}

static int delete_one(struct object *object, struct attribute *attribute)
{
    if (!attribute || attribute->leaving)
        return MPI_SUCCESS;
    attribute->leaving = true;
    int error = call_delete(attribute->keyval, object->handle, &attribute->value);
    attribute->leaving = false;
    if (!error)
        discard(object->extras, attribute);
    return error;
}

static int set(struct object *object, int key, struct attribute_value value)
{
    struct keyval *keyval = keyval_find(object->kind, key);
    if (!keyval)
        return MPI_ERR_KEYVAL;
    object_retain(&keyval->object); /* The callback may free it. */
    int error = delete_one(object, find(object, keyval));
    if (!error)
        append(object_extras(object), keyval, value);
    object_release(&keyval->object);
    return error;
}

int attribute_set(struct object *object, int key, void *value)
{
    return set(object, key, (struct attribute_value){LANGUAGE_C, .pointer = value});
}

int attribute_set_fortran(struct object *object, int key, MPI_Aint value, enum language language)
{
    return set(object, key, from_fortran(value, language));
}

int attribute_get_fortran(const struct object *object, int key, MPI_Aint *value, int *found)
{
    const void *in_c;
    int error = attribute_get(object, key, &in_c, found);
    if (error || !*found)
        return error;
    bool is_predefined = object->kind == OBJECT_COMM && predefined_value(key);
    *value = is_predefined ? *(const int *)in_c : as_fortran(&find(object, keyval_find(object->kind, key))->value);
    return MPI_SUCCESS;
}

int attribute_get(const struct object *object, int key, void *value, int *found)
{
    const void *result = object->kind == OBJECT_COMM ? predefined_value(key) : NULL;
    if (result) {
        *found = true;
    } else {
        const struct keyval *keyval = keyval_find(object->kind, key);
        if (!keyval)
            return MPI_ERR_KEYVAL;
        const struct attribute *attribute = find(object, keyval);
        *found = attribute != NULL;
        result = attribute ? as_c(&attribute->value) : NULL;
    }
    if (*found)
        memcpy(value, &result, sizeof result);
    return MPI_SUCCESS;
}

int attribute_delete(struct object *object, int key)
{
    const struct keyval *keyval = keyval_find(object->kind, key);
    return keyval ? delete_one(object, find(object, keyval)) : MPI_ERR_KEYVAL;
}

int attributes_delete_all(struct object *object)
{
    int error = MPI_SUCCESS;
    for (struct attribute *newest; !error && (newest = find(object, NULL));) {
        if (newest->leaving)
            return fail(MPI_ERR_OTHER, "the %s is in use by a delete callback", object_kind_name(object->kind));
        error = delete_one(object, newest);
    }
    return error;
}

void attributes_discard(struct object *object)
{
    if (object->extras)
        LIST_FOR_EACH(link, &object->extras->attributes)
            discard(object->extras, attribute_at(link));
}

/* The program never gets this duplicate, but its callbacks need a handle that works. */
static void undo_copies(struct object *duplicate)
{
    object_hand_out(object_retain(duplicate));
    for (struct attribute *newest; (newest = find(duplicate, NULL));)
        if (delete_one(duplicate, newest) != MPI_SUCCESS)
            discard(duplicate->extras, newest);
    object_take_back(duplicate);
}

int attributes_copy(struct object *from, struct object *to)
{
    if (!from->extras)
        return MPI_SUCCESS;
    /* Callbacks may change the original's attributes. */
    size_t count = 0;
    struct keyval **keyvals = allocate(list_length(&from->extras->attributes), sizeof(struct keyval *));
    LIST_FOR_EACH(link, &from->extras->attributes)
        keyvals[count++] = object_retain(&attribute_at(link)->keyval->object);

    int error = MPI_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        struct keyval *keyval = keyvals[i];
        const struct attribute *original = error ? NULL : find(from, keyval);
        struct attribute_value copy = {0};
        int keep = false;
        if (original)
            error = call_copy(keyval, from->handle, &original->value, &copy, &keep);
        if (!error && keep)
            append(object_extras(to), keyval, copy);
        object_release(&keyval->object);
    }
    free((void *)keyvals);
    if (error)
        undo_copies(to);
    return error;
}
