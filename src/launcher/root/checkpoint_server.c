/* Takes the requests of `tutti checkpoint` from the job's owner, and never waits for a caller. */
#include "launcher/root/checkpoint_server.h"

#include "base/memory.h"
#include "base/shared_file.h"
#include "base/text.h"
#include "launcher/wire/loop.h"
#include "launcher/wire/save_call.h"
#include "net/local_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* While descriptors are short, the listener stays readable. */
enum { LISTENER_REST_MS = 500 };

struct save_caller {
    struct event *readable;
    bool has_asked, stops;
};

static struct event *listening;

static void tell(const struct save_caller *caller, char letter, const char *text)
{
    char *packet = format_text("%c%s", letter, text);
    send(event_get_fd(caller->readable), packet, strnlen(packet, SAVE_PACKET_BYTES), MSG_NOSIGNAL);
    free(packet);
}

static void dismiss(struct save_caller *caller, bool hangs_up)
{
    int socket = event_get_fd(caller->readable);
    event_free(caller->readable);
    if (hangs_up)
        close(socket);
    free(caller);
}

static void on_progress(void *caller, const char *line)
{
    tell(caller, SAVE_PROGRESS, line);
}

static void on_done(void *owner, const char *failure)
{
    struct save_caller *caller = owner;
    tell(caller, failure ? SAVE_FAILURE : SAVE_SUCCESS, failure ? failure : "");
    dismiss(caller, failure || !caller->stops);
}

const char *checkpoint_server_parse(const char *packet, size_t length, struct save_request *request)
{
    for (const char *word = packet; word < packet + length; word += strlen(word) + 1) {
        const char *folder = text_after(word, SAVE_WORD_FOLDER), *wait = text_after(word, SAVE_WORD_WAIT);
        int64_t seconds;
        if (folder && *folder == '/')
            request->folder = folder;
        else if (wait && text_to_integer(wait, 0, INT_MAX, &seconds))
            request->wait_seconds = (int)seconds;
        else if (strcmp(word, SAVE_WORD_STOP) == 0)
            request->stops = true;
        else if (strcmp(word, SAVE_WORD_REPLACE) == 0)
            request->replaces = true;
        else
            return word;
    }
    return NULL;
}

static void on_packet(int socket, short what UNUSED, void *argument)
{
    struct save_caller *caller = argument;
    char packet[SAVE_PACKET_BYTES + 1];
    ssize_t length = recv(socket, packet, SAVE_PACKET_BYTES, MSG_TRUNC);
    if (length < 0 && errno == EAGAIN)
        return;
    if (caller->has_asked) {
        event_del(caller->readable);
        save_cancel(caller);
        return;
    }
    if (length <= 0 || length > SAVE_PACKET_BYTES) {
        dismiss(caller, true);
        return;
    }
    packet[length] = '\0';
    struct save_request request = {.progress = on_progress, .done = on_done, .owner = caller};
    const char *wrong = checkpoint_server_parse(packet, (size_t)length, &request);
    caller->has_asked = true;
    caller->stops = request.stops;
    if (!wrong) {
        save_begin(request);
        return;
    }
    char *why = format_text("its mpiexec, of Tutti " TUTTI_VERSION ", does not know '%s'; leave that out", wrong);
    on_done(caller, why);
    free(why);
}

static void on_rested(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    event_add(listening, NULL);
}

static void on_connection(int listener, short what UNUSED, void *argument UNUSED)
{
    int socket = local_accept(listener, SOCK_NONBLOCK);
    if (socket >= 0) {
        struct save_caller *caller = allocate_zeroed(1, sizeof *caller);
        caller->readable = loop_watch(socket, EV_READ, on_packet, caller);
    } else if (errno != EACCES) {
        event_del(listening);
        loop_call_after(LISTENER_REST_MS, on_rested, NULL);
    }
}

/* If a limit forbids the file or the socket, the job runs without. */
void checkpoint_server_open(void)
{
    char *name = format_text("tutti-checkpoint-%016" PRIx64, job_id_draw().low);
    int file = shared_file_of_size(SAVE_CALL_FILE, strlen(name));
    int listener = file < 0 ? -1 : local_listen(name, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (listener >= 0 && write(file, name, strlen(name)) > 0)
        listening = loop_watch(listener, EV_READ, on_connection, NULL);
    free(name);
}
