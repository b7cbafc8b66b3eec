/* Error classes, codes and their texts. A code that the library returns is its own class. */
#pragma once

#include "abi/abi.h"

/* The largest class in use: the value of the attribute MPI_LASTUSEDCODE. */
extern HIDDEN int error_last_class;

bool error_is_known(int code);

/* Error classes on the wire have the same numbers in every ABI. MPI_SUCCESS stays 0. */
int32_t error_to_wire(int error_class);
int error_from_wire(int32_t number);

/* Keeps `explanation` for error_string, in place of the class's last one. It needs no lock. */
void error_remember(int error_class, const char *explanation);

/* The name and meaning of any number that is used as an error code, without an explanation. */
void error_describe(int code, char text[static MPI_MAX_ERROR_STRING]);

int error_class_of(int code, int *error_class);
int error_string(int code, char *string, int *length);

void error_add_class(int *error_class);
int error_add_code(int error_class, int *code);
int error_add_string(int code, const char *string);
int error_remove_class(int error_class);
int error_remove_code(int code);
int error_remove_string(int code);

/* Forgets what the program added, when the library is unloaded. */
void error_codes_free_all(void);
