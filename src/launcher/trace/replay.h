/* Turns the spooled records of all ranks into events. */
#pragma once

#include "base/compiler.h"

/* The timeline counts from `origin`, and calls whose ranks were not heard to end last until `end`; both are by the
 * root's clock. It stops early once `must_stop` says so, which it asks every few milliseconds. */
void replay(int ranks, int64_t origin, int64_t end, bool (*must_stop)(void));
