/* MPI_T's events, and their one source. */
#pragma once

#include "tools/tools.h"

catalogue event_entry, source_entry;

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
