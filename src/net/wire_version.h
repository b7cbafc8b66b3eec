/* The one version of all that Tutti's processes exchange, on sockets or in shared memory. Processes of different
 * versions refuse each other at their first contact, with a message that names both. */
#pragma once

/* Raise it when any message or shared layout changes. */
#define WIRE_VERSION 7

#define WIRE_QUOTE(number) #number
#define WIRE_DIGITS_OF(number) WIRE_QUOTE(number)
#define WIRE_DIGITS WIRE_DIGITS_OF(WIRE_VERSION)

/* For the start of a connection, where anything may have called. It fits 16 bytes. */
#define WIRE_PROTOCOL "tutti wire " WIRE_DIGITS

/* For messages to the user. */
#define WIRE_VERSION_TEXT TUTTI_VERSION " protocol " WIRE_DIGITS
