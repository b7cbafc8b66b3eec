/* Attributes and their keys, for communicators, datatypes and windows alike. Callbacks run with the lock dropped. */
#pragma once

#include "object/object.h"

#include <stdatomic.h>

/* Whether the ranks of this host count MPI_Wtime from different moments. It is set when MPI starts. */
extern HIDDEN const atomic_bool *attribute_clocks_differ;

/* A generic type for the copy and delete callbacks of all three kinds of object. */
typedef void attribute_function(void);

/* Fortran's attributes are integers: the size of an address, or in the oldest calls an INTEGER. */
enum language { LANGUAGE_C, LANGUAGE_FORTRAN, LANGUAGE_OLD_FORTRAN };

int keyval_set_language(int key, enum language language);
int attribute_set_fortran(struct object *object, int key, MPI_Aint value, enum language language);
int attribute_get_fortran(const struct object *object, int key, MPI_Aint *value, int *found);

void keyval_create(enum object_kind serves, attribute_function *copy, attribute_function *delete, int *key,
                   void *extra_state);
int keyval_free(enum object_kind serves, int *key);

int attribute_set(struct object *object, int key, void *value);
/* `value` points to a pointer. */
int attribute_get(const struct object *object, int key, void *value, int *found);
int attribute_delete(struct object *object, int key);

/* Runs the copy callbacks for a duplicate. If one fails, what was copied is deleted again. */
int attributes_copy(struct object *from, struct object *to);

/* Runs the delete callbacks, newest first. If one fails, its attribute and the older ones stay. */
int attributes_delete_all(struct object *object);

/* Drops the attributes without any callback. */
void attributes_discard(struct object *object);
