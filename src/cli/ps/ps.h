/* tutti ps: the user's jobs, and what their ranks do. */
#pragma once

int ps_run(char **arguments);
