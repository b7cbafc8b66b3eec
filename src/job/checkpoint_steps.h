/* What a rank and its agent say in a checkpoint. A rank that was welcomed with WELCOME_SAVABLE sends one end of a
 * SOCK_SEQPACKET pair in a CONTROL_CHECKPOINT_SOCKET, once it has started MPI. On that socket, framed as on the link:
 *
 *   agent  CONTROL_HOLD     with a pipe to read. The rank takes the library's lock, and asks its layers
 *   rank   CONTROL_VOTE     value: a checkpoint_vote; bytes: the reason, unless it is VOTE_YES
 *   agent  CONTROL_OUTCOME  value: the highest vote of all ranks. Unless that is VOTE_YES, the rank lets go
 *          The rank drains, with any number of further such barriers, where the outcome means what the ranks want.
 *   rank   CONTROL_PARKED   It closes this socket last of all that it drops, and reads the pipe
 *
 * The pipe brings the value of LINK_VARIABLE and a zero. The rank joins there as the next round, passes any further
 * barriers on a new socket, and ends with CONTROL_RESUMED. */
#pragma once

/* The bits in the value of a CONTROL_WELCOME from an agent. */
enum { WELCOME_FAULT_TOLERANT = 1, WELCOME_SAVABLE = 2, WELCOME_TRACED = 4, WELCOME_DETAILED = 8 };

enum checkpoint_vote {
    VOTE_YES,
    VOTE_LATER, /* not just now */
    VOTE_NO,
    VOTE_BROKEN /* only as an outcome: a rank has died, so no barrier can complete until the ranks have rejoined */
};
