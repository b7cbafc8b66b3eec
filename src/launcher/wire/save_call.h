/* How `tutti checkpoint` calls a job's root. That may be the kept mpiexec of an older Tutti, so this does not depend on
 * WIRE_VERSION, and may only grow.
 *
 * The root keeps a memory file open that holds the name of an abstract SOCK_SEQPACKET socket. Its owner sends one
 * packet of words, each ended by a zero, and a root refuses those that it does not know. Without a folder it is a dry
 * run. Each packet that comes back is one of the letters below, and a text. To hang up cancels the request. After a
 * stop, the root hangs up as it ends. */
#pragma once

#define SAVE_CALL_FILE "tutti-checkpoints"

#define SAVE_WORD_FOLDER "folder=" /* an absolute path */
#define SAVE_WORD_WAIT "wait="     /* seconds */
#define SAVE_WORD_STOP "stop"
#define SAVE_WORD_REPLACE "replace"

enum { SAVE_PROGRESS = 'p', SAVE_SUCCESS = 's', SAVE_FAILURE = 'f' };

enum { SAVE_PACKET_BYTES = 8192 };
