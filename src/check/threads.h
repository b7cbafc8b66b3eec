/* Checks that the program's threads keep to the level of thread support that it was given. */
#pragma once

#include "object/session.h"

/* This thread has initialized a session, or with null the world model, at this level. */
void threads_watch(struct session *session, int level);
