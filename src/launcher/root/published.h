/* The root's record of the names that the job's ranks have published. */
#pragma once

#include "launcher/wire/codec.h"

/* Answers a CONTROL_NAME. The answer's bytes last until the next call. */
struct control_message published_answer(const struct control_message *request);
