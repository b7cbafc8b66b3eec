/* Open files across a checkpoint (job/checkpoint.h). CRIU opens them again, with their locks. */
#pragma once

/* Adapts them to where the ranks now are, and to the file systems there. */
void files_resume(void);
