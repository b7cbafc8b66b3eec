/* A process can use only one ABI: the handles and constants of another would be taken for this one's. */
#pragma once

/* Ends the job if the program or a loaded library needs an MPI of another ABI. It runs when this library is loaded. A
 * plugin that comes later may bring in another MPI instead of Tutti, and is found when it passes its first handle. */
void one_abi_enforce(void);
