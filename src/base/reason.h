/* Why a system call has failed, in words for the user. */
#pragma once

/* The advice that ends every message about a lack of memory. */
const char *memory_advice(void);

/* As strerror, but where a limit is the cause it says which. */
const char *reason_of(int error);

/* The same for a call that makes a process or a thread, from which EAGAIN means a limit too. */
const char *reason_of_start(int error);
