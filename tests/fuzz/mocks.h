/* What stands in for the world around the parsers. No input can make a connection, start a process or a thread, send a
 * signal, or choose a file to read. */
#pragma once

#include "base/serial.h"
#include "fuzz/fuzz.h"
#include "net/control.h"
#include "net/key_pair.h"

/* Has the linker send all calls of a function to __wrap_NAME, for every target. __real_NAME is the original. */
#define MOCK(name) __typeof__(name) __wrap_##name, __real_##name

struct mocks {
    /* Called where the product would sleep. It gives it the next piece, or ends the input. */
    void (*when_idle)(void);
    int connection;          /* a socket that the next connect() gets, or 0 to be refused */
    struct bytes files[2];   /* by the first letter of a relative path; "a" is the second */
    const char *settings;    /* the text of the site's file */
    bool fixes_chance;       /* every random byte is FIXED_BYTE, so that a sample can hold a proof */
    void *(*thread)(void *); /* the latest that was to be started */
};

enum { FIXED_BYTE = 7 };

extern struct mocks mocks;

/* A dialer that has answered its challenge, when the key and every draw are FIXED_BYTE. */
struct handshake fixed_handshake(const void *dialer_name, const void *listener_name);

/* A socket whose other end has sent these bytes, and then no more. That end is closed by the next call. */
int socket_with(struct bytes bytes);

/* A real connection, to an abstract socket of this process; or -1 once that is closed. */
int call_own_socket(const char *name, int type);

/* Sends without waiting, and drops whatever has come back. */
void send_piece(int socket, struct bytes piece);

void put_object(pass_function *pass, const void *object);
void put_message(struct control_message message);
void put_control(enum control_kind kind, int value, const void *bytes, size_t length);

/* The pair that a process draws while chance is fixed. */
const struct key_pair *fixed_key_pair(void);
