/* The tool interface's lifetime, and what its parts share. Its functions return MPI_T_ERR_ codes and set no message. */
#pragma once

#include "object/info.h"

enum category { CATEGORY_ALL, CATEGORY_SETTINGS, CATEGORY_MESSAGES, CATEGORY_TRANSPORTS, CATEGORIES };

/* What a variable, an event type and a category have in common. */
struct entry {
    const char *name, *description;
    enum category category;
};

/* Gives the entry with this index, or one without a name if there is none. */
typedef struct entry catalogue(int index);

/* Null pointers ask for nothing. */
#define SET_IF_ASKED(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

int tools_init(int required, int *provided);
void tools_finalize(void);
int tools_check_initialized(void);
bool tools_are_threaded(void);

/* The code for an error that an entry point's own checks have found. Others stay as they are. */
int tools_error(int error);

void tools_return_text(const char *text, char *buffer, int *length);
void tools_return_no_hints(MPI_Info *info);

void catalogue_count(catalogue *entries, int *count);
int catalogue_find(catalogue *entries, const char *name, int *index);
int catalogue_describe(catalogue *entries, int index, char *name, int *name_length, char *description,
                       int *description_length);

/* Whether `link`, which comes from the program and may point anywhere, is in the list. */
bool tools_list_has(const struct list *head, const void *link);
