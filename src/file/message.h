/* Messages between a file's ranks, in the program's calls and in workers. They fail once any rank is lost, since the
 * other end may have left the call over that. */
#pragma once

#include "file/file.h"

/* Never waits. What it returns, null too, must go to file_message_finish. */
struct request *file_message_start(const struct file *file, bool sends, int rank, int tag, void *data, int64_t bytes);
int file_message_finish(const struct file *file, struct request *request);
