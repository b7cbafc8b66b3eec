/* The library's lifetime. It is in use while any session is open, and the world model counts as one. */
#pragma once

#include "object/group.h"
#include "object/info.h"
#include "object/session.h"

void runtime_enter(void);
void runtime_leave(const struct session *session); /* null for the world model */
bool runtime_has_started(void);
bool runtime_has_one_session(void);

/* The lowest level of thread support that is at least `required`, or else the highest. */
int thread_level_granted(int required);
const char *thread_level_name(int level);
bool thread_level_named(const char *name, int *level);

/* The world model is the session that MPI_Init opens and MPI_Finalize closes. `provided` may be null. */
int world_init(int required, int *provided);
int world_finalize(void);

/* These need no lock. */
void world_initialized(int *flag);
void world_finalized(int *flag);
int world_query_thread(int *provided);
int world_is_thread_main(int *flag);

/* The sessions model. */
int session_init(const struct info *info, struct errhandler *errhandler, struct session **created);
int session_finalize(struct session *session);
void session_get_info(const struct session *session, struct info **created);

void session_count_process_sets(int *count);
int session_name_process_set(int n, int *room, char *name);
int session_describe_process_set(const char *name, struct info **created);
int session_group(struct session *session, const char *name, struct group **created);

/* Under mpiexec, a crash gets a backtrace from now on, unless the program handles its signal. */
void crash_handler_start(void);
