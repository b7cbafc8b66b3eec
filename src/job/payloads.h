/* The wire form of the structs that ranks and mpiexec exchange, for serialize and deserialize. */
#pragma once

#include "base/serial.h"

/* Each takes the struct of its name. */
pass_function pass_job, pass_wait_report, pass_call_profile, pass_rank_profile, pass_spawn_request;
