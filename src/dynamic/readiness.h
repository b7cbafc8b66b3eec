/* What ties a process to others outside its job cannot be saved. */
#pragma once

#include "job/checkpoint.h"

enum readiness dynamic_readiness(void);
