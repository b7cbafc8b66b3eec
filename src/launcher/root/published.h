/* The root's record of the names that the job's ranks have published. */
#pragma once

#include "launcher/wire/frame.h"

/* Answers a FRAME_NAME. The answer's bytes last until the next call. */
struct frame published_answer(const struct frame *request);
