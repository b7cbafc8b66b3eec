/* Answers `tutti checkpoint`, by launcher/wire/save_call.h. */
#pragma once

#include "launcher/root/checkpoint.h"

void checkpoint_server_open(void);

/* Returns NULL, or the word that is wrong. The folder points into the packet, which a zero must follow. */
const char *checkpoint_server_parse(const char *packet, size_t length, struct save_request *request);
