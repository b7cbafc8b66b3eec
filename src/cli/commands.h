/* The subcommands of `tutti` that have no folder of their own. Each takes the words after its name. */
#pragma once

int checkpoint_run(char **arguments);
int exec_run(char **arguments);
int info_run(char **arguments);
int restart_run(char **arguments);
int server_run(char **arguments);
