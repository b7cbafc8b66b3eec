/* The counters of the lower layers, and the hook through which their events reach MPI_T. */
#include "base/activity.h"

HOT_DATA struct activity activity;

void activity_announce(enum happening what, int peer)
{
    if (activity.listener)
        activity.listener(what, peer);
}
