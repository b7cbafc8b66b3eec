/* A process can use only one ABI: the handles and constants of another would be taken for this one's. */
#pragma once

/* Ends the job if the program or a loaded library needs an MPI of another ABI. It runs when this library is loaded. A
 * plugin that comes later may bring in another MPI instead of Tutti, so it runs again on an unknown handle, and as each
 * session starts and ends. */
void one_abi_enforce(void);
