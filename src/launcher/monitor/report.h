/* mpiexec --report: gathers the ranks' profiles, and sums them up in one screen. */
#pragma once

#include "launcher/wire/frame.h"
#include "launcher/wire/launch.h"

/* Takes a FRAME_CALL_PROFILE or a FRAME_RANK_PROFILE. */
void report_on_frame(const struct launch *launch, const struct frame *frame);

/* The caller frees it. */
char *report_draw(const struct launch *launch);
