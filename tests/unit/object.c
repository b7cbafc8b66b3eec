/* The object table: handles, references, reuse, and the end of objects that were never freed. */
#include "object/object.h"

#include "comm/create.h"
#include "job/job.h"
#include "object/errhandler.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

struct chained {
    struct object object;
    struct chained *held;
};

static int destroyed;

static void chained_destroy(struct object *object)
{
    struct chained *held = ((struct chained *)object)->held;
    destroyed++;
    if (held)
        object_release(&held->object);
}

static struct chained *link_create(void)
{
    return object_create(OBJECT_WIN, sizeof(struct chained), chained_destroy);
}

static void a_handle_closes_before_its_object_goes(void **state UNUSED)
{
    struct chained *link = link_create();
    assert_null(object_find(OBJECT_WIN, link->object.handle));
    uintptr_t handle = object_hand_out(object_retain(&link->object));
    assert_ptr_equal(object_find(OBJECT_WIN, handle), link);
    assert_null(object_find(OBJECT_COMM, handle));
    destroyed = 0;
    object_take_back(&link->object);
    assert_null(object_find(OBJECT_WIN, handle));
    assert_int_equal(destroyed, 0);
    object_set_name(&link->object, "gone");
    object_release(&link->object);
    assert_int_equal(destroyed, 1);

    struct chained *next = link_create();
    assert_int_equal(next->object.handle, handle);
    assert_null(next->object.extras);
    object_release(&next->object);
}

static void a_live_context_is_refused(void **state UNUSED)
{
    struct comm *first = NULL, *second = NULL;
    for (int round = 0; round < 2; round++) {
        assert_int_equal(comm_create(64, group_of_range(0, 1, 1), NULL, errhandler_initial(), &first), MPI_SUCCESS);
        for (int again = 0; again < 2; again++)
            assert_int_equal(comm_create(64, group_of_range(0, 1, 1), NULL, errhandler_initial(), &second),
                             MPI_ERR_INTERN);
        assert_null(second);
        object_release(&first->object);
    }
}

static void leaked_objects_are_each_destroyed_once(void **state UNUSED)
{
    enum { COUNT = 20000 };
    static struct chained *links[COUNT];
    for (int i = 0; i < COUNT; i++) {
        links[i] = link_create();
        object_hand_out(&links[i]->object);
    }
    for (int i = 0; i < COUNT; i++) {
        assert_ptr_equal(object_find(OBJECT_WIN, links[i]->object.handle), links[i]);
        links[i]->held = object_retain(&links[mix64((uint64_t)i) % COUNT]->object);
    }
    uintptr_t handle = links[0]->object.handle;
    destroyed = 0;
    objects_free_all();
    assert_int_equal(destroyed, COUNT);
    assert_null(object_find(OBJECT_WIN, handle));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handle_closes_before_its_object_goes),
        cmocka_unit_test(a_live_context_is_refused),
        cmocka_unit_test(leaked_objects_are_each_destroyed_once),
    };
    job.size = 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
