/* Keeps the origins of handles. Those of an object that can be handed out many times are in a search tree. */
#include "object/origin.h"

#include "base/call.h"
#include "base/memory.h"

#include <search.h>
#include <string.h>

static void *tree;

static int compare(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct shared_origins *)left)->object;
    uintptr_t b = (uintptr_t)((const struct shared_origins *)right)->object;
    return (a > b) - (a < b);
}

static bool may_be_shared(const struct object *object)
{
    return object->kind == OBJECT_GROUP || object->kind == OBJECT_DATATYPE || object->kind == OBJECT_ERRHANDLER ||
           object->predefined;
}

struct shared_origins *origins_take(struct object *object)
{
    struct shared_origins **node = tfind(&(struct shared_origins){.object = object}, &tree, compare);
    struct shared_origins *origins = node ? *node : NULL;
    if (origins) {
        tdelete(origins, &tree, compare);
    } else if (object->origin.site) {
        origins = allocate(1, sizeof *origins + sizeof *origins->shares);
        *origins = (struct shared_origins){object, 1, 1};
        origins->shares[0] = (struct origin_share){.origin = object->origin, 1};
    }
    object->origin = (struct origin){0};
    return origins;
}

static void put_back(struct shared_origins *origins)
{
    if (!origins->held)
        free(origins);
    else if (!tsearch(origins, &tree, compare))
        die_of_memory("the origin of a handle");
}

void origin_add(struct object *object, const void *variable, unsigned sort)
{
    struct origin origin = {.site = call_current_site() & ORIGIN_SITE_MASK, .sort = sort & ORIGIN_SORT_MASK};
    if (!may_be_shared(object)) {
        object->origin = origin;
        return;
    }
    struct shared_origins *origins = origins_take(object);
    if (!origins)
        origins = duplicate(&(struct shared_origins){.object = object}, 1, sizeof *origins);
    int at = 0;
    while (at < origins->count && origins->shares[at].origin.site != origin.site)
        at++;
    uintptr_t address = (uintptr_t)variable;
    if (at == origins->count) {
        origins = reallocate(origins, 1, sizeof *origins + (size_t)++origins->count * sizeof *origins->shares);
        origins->shares[at] = (struct origin_share){origin, 0, address, address};
    }
    struct origin_share share = origins->shares[at]; /* It becomes the last, as the latest. */
    memmove(origins->shares + at, origins->shares + at + 1, (size_t)(origins->count - at - 1) * sizeof share);
    origins->shares[origins->count - 1] =
        (struct origin_share){origin, share.count + 1, address < share.lowest ? address : share.lowest,
                              address > share.highest ? address : share.highest};
    origins->held++;
    put_back(origins);
}

struct origin origin_remove(struct object *object, const void *variable)
{
    struct shared_origins *origins = origins_take(object);
    if (!origins)
        return (struct origin){0};
    /* A wrapper for Fortran gives a variable of its own, which may lie where another wrapper had one. */
    if (origins->count > 1 && call_current_site() && call_site_is_wrapped(&call_current()->origin))
        variable = NULL;
    int at = origins->count - 1;
    while (origins->count > 1 && at >= 0 &&
           ((uintptr_t)variable < origins->shares[at].lowest || (uintptr_t)variable > origins->shares[at].highest))
        at--;
    struct origin origin = at < 0 ? (struct origin){0} : origins->shares[at].origin;
    if (at >= 0 && --origins->shares[at].count == 0)
        memmove(origins->shares + at, origins->shares + at + 1,
                (size_t)(--origins->count - at) * sizeof *origins->shares);
    origins->held--;
    put_back(origins);
    return origin;
}
