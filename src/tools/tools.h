/* The tool interface, MPI_T. Its functions return MPI_T_ERR_ codes and set no message. */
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
catalogue cvar_entry, pvar_entry, event_entry, source_entry, category_entry;

/* Null pointers ask for nothing. */
#define SET_IF_ASKED(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

int tools_init(int required, int *provided);
void tools_finalize(void);
int tools_check_initialized(void);
MPI_T_cb_safety tools_required_safety(void);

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

/* MPI_T's control variables, which are the settings, and the enumerations of their choices. */
int cvar_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *datatype,
                  MPI_T_enum *enumeration, char *description, int *description_length, int *bind, int *scope);
int cvar_handle_alloc(int index, MPI_T_cvar_handle *handle, int *count);
int cvar_handle_free(MPI_T_cvar_handle *handle);
int cvar_read(MPI_T_cvar_handle handle, void *buffer);
int cvar_write(MPI_T_cvar_handle handle, const void *buffer);

int enum_get_info(MPI_T_enum enumeration, int *count, char *name, int *name_length);
int enum_get_item(MPI_T_enum enumeration, int index, int *value, char *name, int *name_length);

/* MPI_T's performance variables, and the sessions that measure with them. */
enum pvar_action { PVAR_START, PVAR_STOP, PVAR_RESET, PVAR_READ, PVAR_READ_RESET, PVAR_WRITE };

int pvar_get_index(const char *name, int variable_class, int *index);
int pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *variable_class, MPI_Datatype *datatype,
                  MPI_T_enum *enumeration, char *description, int *description_length, int *bind, int *readonly,
                  int *continuous, int *atomic);
void pvar_session_create(MPI_T_pvar_session *created);
int pvar_session_free(MPI_T_pvar_session *session);
void pvar_sessions_free_all(void);
int pvar_handle_alloc(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *created, int *count);
int pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle);

/* `value` is null for the actions that have none. */
int pvar_act(enum pvar_action action, MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value);

/* MPI_T's events, and their one source. */
int source_get_info(int index, char *name, int *name_length, char *description, int *description_length,
                    MPI_T_source_order *ordering, MPI_Count *ticks_per_second, MPI_Count *max_ticks, MPI_Info *info);
int source_get_timestamp(int index, MPI_Count *timestamp);

int event_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *datatypes,
                   MPI_Aint *displacements, int *elements, MPI_T_enum *enumeration, MPI_Info *info, char *description,
                   int *description_length, int *bind);
int event_handle_alloc(int index, MPI_T_event_registration *created);
int event_register_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, void *user_data,
                            MPI_T_event_cb_function *function);
int event_set_dropped_handler(MPI_T_event_registration handle, MPI_T_event_dropped_cb_function *function);

/* No hint means anything here, so setting some only checks the arguments. `used` may be null. */
int event_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info *used);

/* These two drop the lock while they run callbacks. */
int event_handle_free(MPI_T_event_registration handle, void *user_data, MPI_T_event_free_cb_function *function);
void event_registrations_free_all(void);

/* Gives whichever of the three is asked for. */
int event_read(MPI_T_event_instance instance, int element, void *buffer, MPI_Count *timestamp, int *source);

/* MPI_T's categories: one for everything, which holds the others. */
int category_get_info(int index, char *name, int *name_length, char *description, int *description_length, int *cvars,
                      int *pvars, int *subcategories);

/* Writes the first `room` indices of the entries that are in the category. `count`, which may be null, counts all. */
int category_members(catalogue *entries, int index, int room, int *indices, int *count);
