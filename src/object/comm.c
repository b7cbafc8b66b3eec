/* The predefined communicators, which every layer may use. */
#include "object/comm.h"

struct comm *comm_world, *comm_self;
