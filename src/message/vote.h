/* The job's agreement on whether to use the fabric. */
#pragma once

#include "transport/fabric/fabric.h"

/* For a rank that wants the fabric. Waits for the verdict, and puts it into effect. */
void vote_on_fabric(const struct fabric_opening *opening);
