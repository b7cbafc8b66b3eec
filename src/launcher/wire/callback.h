/* A channel for the remote commands that carry no standard streams: the other host calls back over TCP. */
#pragma once

/* Runs `command` with the name of a ticket after it, and joins the standard streams to whoever calls with that ticket.
 * Ends with the command's status. */
_Noreturn void callback_serve(char **command);

/* Makes the call, which becomes standard input and output. */
void callback_call(const char *ticket_name);
