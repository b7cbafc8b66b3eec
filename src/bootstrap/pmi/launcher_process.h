/* Finds the process of another launcher that has started this host's ranks. */
#pragma once

#include "bootstrap/pmi/pmi_client.h"

#include <sys/types.h>

/* 0 if it is not certain. */
pid_t launcher_process(const struct pmi_client *pmi);
