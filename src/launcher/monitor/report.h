/* mpiexec --report: gathers the ranks' profiles, and sums them up in one screen. */
#pragma once

#include "base/profile.h"
#include "launcher/wire/channel.h"
#include "launcher/wire/launch.h"

/* Takes a CONTROL_CALL_PROFILE or a CONTROL_RANK_PROFILE. */
void report_on_message(const struct launch *launch, const struct control_message *message);

/* All zero if the rank has sent none. */
struct rank_profile report_profile_of(int rank);

/* The caller frees it. */
char *report_draw(const struct launch *launch);
