/* The driver and the devices, for `tutti info` and `tutti doctor`. It is no part of the library. */
#pragma once

enum gpu_finding { GPU_FACT, GPU_PROBLEM };

/* Calls `tell` for each line to show. It loads and initialises the driver, which starts threads. */
void gpu_survey(void (*tell)(enum gpu_finding finding, const char *text));
