/* What all MPI objects have in common: a handle, a count of references, and a place in one table. */
#pragma once

#include "abi/abi.h"
#include "base/list.h"

enum object_kind {
    OBJECT_NONE,
    OBJECT_COMM,
    OBJECT_DATATYPE,
    OBJECT_ERRHANDLER,
    OBJECT_FILE,
    OBJECT_GROUP,
    OBJECT_INFO,
    OBJECT_KEYVAL,
    OBJECT_MESSAGE,
    OBJECT_OP,
    OBJECT_REQUEST,
    OBJECT_SESSION,
    OBJECT_WIN,
    OBJECT_KINDS
};

enum { ORIGIN_SITE_MASK = (1 << 28) - 1, ORIGIN_SORT_MASK = 7 };

/* The call that has made a handle; see object/origin.h. */
struct origin {
    unsigned site : 28, sort : 3, is_cancelled : 1;
};

/* The first member of every object. */
struct object {
    uintptr_t handle;
    uint8_t kind;      /* OBJECT_NONE once destroyed */
    uint8_t open_kind; /* the same, but OBJECT_NONE while the program holds no handle */
    bool predefined;
    bool errhandler_chosen; /* by the program */
    struct origin origin;
    uint64_t handles; /* how many of the references are the program's handles */
    int64_t references;
    union {
        struct object_extras *extras; /* null until it has a name or an attribute */
        struct object *next_free;
    };
    struct errhandler *errhandler; /* of a communicator, window, file or session */
};

struct object_extras {
    char *name;              /* null until the program sets one */
    struct list attributes;  /* oldest first */
    void *attributes_by_key; /* a search tree of the newest with each key */
};

/* Destroyed objects keep their memory and their slot until an object of the same kind needs one. */
struct object_table {
    struct object **slots;
    size_t size;
    struct object *free[OBJECT_KINDS];
};

extern HIDDEN struct object_table object_table;

/* Frees what the object owns, but not the object. It must not call user code. */
typedef void object_destructor(struct object *object);

/* A zeroed object with one reference. All objects of a kind have the same size and destructor, which may be null. */
void *object_create(enum object_kind kind, size_t size, object_destructor *destroy);

/* Gives an object in static storage one of the ABI's predefined handles. It is never destroyed. */
void object_predefine(struct object *object, enum object_kind kind, uintptr_t handle);

/* Makes a predefined handle invalid again, and drops the object's name, attributes and error handler. */
void object_undefine(struct object *object);

void object_destroy(struct object *object);

/* Frees every object and the table, when the library is unloaded. */
void objects_free_all(void);

/* The object's extras, which are made if it has none. */
struct object_extras *object_extras(struct object *object);

/* Names a predefined object without allocating: `name` is kept, not copied. */
void object_set_default_name(const struct object *object, const char *name);

void object_set_name(struct object *object, const char *name);
/* Without an object, the name is that of the null handle. */
void object_get_name(const struct object *object, const char *null_name, char *name, int *length);

/* "communicator", "datatype" and so on. */
const char *object_kind_name(enum object_kind kind);

/* The error class for a bad object of this kind. */
int object_error_class(enum object_kind kind);

uintptr_t object_null_handle(enum object_kind kind);

/* A cache of the communicators and datatypes used last, indexed by abi_hash of the handle, so that a send finds them in
 * a few instructions in every ABI. An empty entry holds a handle that hashes to another entry. */
struct recent_objects {
    MPI_Comm handles[UINT8_MAX + 1]; /* which is as wide as any handle */
    struct object *objects[UINT8_MAX + 1];
};

extern HIDDEN struct recent_objects recent_comms, recent_datatypes;

static inline struct recent_objects *objects_recent(enum object_kind kind)
{
    return kind == OBJECT_COMM ? &recent_comms : kind == OBJECT_DATATYPE ? &recent_datatypes : NULL;
}

void *object_find_and_remember(enum object_kind kind, MPI_Comm handle);

static inline void *object_if_named(struct object *object, enum object_kind kind, uintptr_t handle)
{
    if (unlikely(!object || object->open_kind != kind || (ABI_SLOTS_ARE_SHARED && object->handle != handle)))
        return NULL;
    return object;
}

static inline void *object_look_up(enum object_kind kind, uintptr_t handle)
{
    size_t slot = abi_slot(handle);
    return likely(slot < object_table.size) ? object_if_named(object_table.slots[slot], kind, handle) : NULL;
}

/* For calls that only read what never changes in an object, and so are safe in a signal handler. The loads pair with
 * the stores that grow the table. */
static inline void *object_find_unlocked(enum object_kind kind, uintptr_t handle)
{
    size_t slot = abi_slot(handle);
    if (unlikely(slot >= __atomic_load_n(&object_table.size, __ATOMIC_ACQUIRE)))
        return NULL;
    return object_if_named(__atomic_load_n(&object_table.slots, __ATOMIC_ACQUIRE)[slot], kind, handle);
}

/* The object that a program's handle names, or null. */
static inline ALWAYS_INLINE void *object_find(enum object_kind kind, uintptr_t handle)
{
    const struct recent_objects *recent = objects_recent(kind);
    if (!recent)
        return object_look_up(kind, handle);
    if (unlikely(recent->handles[abi_hash(handle)] != (MPI_Comm)handle))
        return object_find_and_remember(kind, (MPI_Comm)handle);
    return not_null(recent->objects[abi_hash(handle)]);
}

/* Makes the object's handle invalid. */
static inline void object_close(struct object *object)
{
    struct recent_objects *recent = objects_recent(object->kind);
    if (recent)
        recent->handles[abi_hash(object->handle)] = (MPI_Comm)(uintptr_t)!abi_hash(object->handle);
    object->open_kind = OBJECT_NONE;
}

static inline void *object_retain(struct object *object)
{
    object->references++;
    return object;
}

static inline void object_release(struct object *object)
{
    if (unlikely(--object->references == 0))
        object_destroy(object);
}

/* Turns one of the caller's references into a handle for the program. */
static inline uintptr_t object_hand_out(struct object *object)
{
    object->handles++;
    object->open_kind = object->kind;
    return object->handle;
}

/* Drops the reference of a handle that the program has given up. */
static inline void object_take_back(struct object *object)
{
    if (object->predefined)
        return;
    if (--object->handles == 0)
        object_close(object);
    object_release(object);
}

/* The body of an MPI_*_free call that needs nothing but its entry point's object_take_back(). */
static inline void object_let_go(void)
{
}
