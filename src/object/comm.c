/* The predefined communicators, which every layer may use, and a walk through all. */
#include "object/comm.h"

struct comm *comm_world, *comm_self;

void comms_visit(void (*visit)(struct comm *comm, void *argument), void *argument)
{
    for (size_t slot = 0; slot < object_table.size; slot++) {
        struct object *object = object_table.slots[slot];
        if (object && object->kind == OBJECT_COMM)
            visit((struct comm *)object, argument);
    }
}
