/* The library's lifetime. It is in use while any session is open, and the world model counts as one. */
#pragma once

#include "base/compiler.h"

struct session;

void runtime_enter(void);
void runtime_leave(const struct session *session); /* null for the world model */
bool runtime_has_started(void);
bool runtime_has_one_session(void);
