/* Connecting groups of processes that share no communicator, through a port or a socket, and disconnecting them. */
#pragma once

#include "dynamic/port_name.h"
#include "object/comm.h"
#include "object/info.h"

/* Fails before MPI_Init. For the calls that take no communicator, whose check would catch that. */
int ports_check_started(void);

/* Every `info` may be null. */
int port_open(const struct info *info, char *name);

/* Accepts that wait at the port and connects that are queued there fail with MPI_ERR_PORT. */
int port_close(const char *name);

/* Closes a port if it is open, and has the accept that waits there, or else the next, fail with this class and reason.
 * It never waits, so progress and the service thread may call it, under the lock. port_close must still follow. */
void port_abandon(const char *name, int error_class, const char *reason);

/* `name` and `info` matter only at the root. */
int port_accept(const char *name, const struct info *info, int root, struct comm *comm, struct comm **created);
int port_connect(const char *name, const struct info *info, int root, struct comm *comm, struct comm **created);

/* Closes the ports that the program has left open. */
void ports_close_all(void);
bool ports_are_open(void);

/* Connects two processes over a socket that the program provides. */
int comm_join(int socket, struct comm **created);

/* It gives up the handle itself, since it then waits for the connections that only this communicator kept. */
int comm_disconnect(MPI_Comm *handle);
