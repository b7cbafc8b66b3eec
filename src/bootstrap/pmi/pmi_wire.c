/* The client's side of PMI 1.1. A value travels as pieces of hexadecimal, each with a mark for whether more follow. */
#include "bootstrap/pmi/pmi_wire.h"

#include "base/reason.h"
#include "base/text.h"
#include "job/map.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define KEY_FORMAT "tutti-%d-%s-%zu"

enum { MORE_FOLLOW = 'x', LAST_PIECE = 'z', LEAST_VALUE_LIMIT = 16, QUOTED_BYTES = 100 };

PRINTF_LIKE(2) static bool refuse(struct pmi *pmi, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(pmi->problem, sizeof pmi->problem, format, arguments);
    va_end(arguments);
    return false;
}

static bool refuse_reply(struct pmi *pmi, const char *expected)
{
    return refuse(pmi, "the launcher has answered '%.*s', where PMI 1.1 has %s", QUOTED_BYTES, pmi->reply, expected);
}

static bool read_line(struct pmi *pmi)
{
    pmi->filled -= pmi->line_bytes;
    memmove(pmi->reply, pmi->reply + pmi->line_bytes, pmi->filled);
    pmi->line_bytes = 0;
    char *end;
    while (!(end = memchr(pmi->reply, '\n', pmi->filled))) {
        if (pmi->filled == sizeof pmi->reply)
            return refuse(pmi, "the launcher's answer is longer than the limit of %d bytes", PMI_REPLY_LIMIT);
        ptrdiff_t count = pmi->receive(pmi->reply + pmi->filled, sizeof pmi->reply - pmi->filled);
        if (count <= 0)
            return refuse(pmi, "the launcher has hung up%s%s", count ? ": " : "", count ? reason_of(errno) : "");
        pmi->filled += (size_t)count;
    }
    pmi->line_bytes = (size_t)(end - pmi->reply) + 1;
    for (char *letter = pmi->reply; letter < end; letter++)
        if (*letter < ' ' || *letter > '~') /* The line may be quoted on a terminal. */
            *letter = isspace((unsigned char)*letter) ? ' ' : '?';
    *end = '\0';
    return true;
}

/* Copies the value of a field of the latest line. False if it has none, or if that does not fit. */
static bool find_field(const struct pmi *pmi, const char *name, char *value, size_t capacity)
{
    size_t prefix = strlen(name) + 1, length;
    for (const char *word = pmi->reply; *(word += strspn(word, " ")); word += length) {
        length = strcspn(word, " ");
        if (strncmp(word, name, prefix - 1) == 0 && word[prefix - 1] == '=')
            return (size_t)snprintf(value, capacity, "%.*s", (int)(length - prefix), word + prefix) < capacity;
    }
    return false;
}

static bool take_number(struct pmi *pmi, const char *name, int least, int most, int *number)
{
    char text[16], expected[80];
    int64_t value;
    if (find_field(pmi, name, text, sizeof text) && text_to_integer(text, least, most, &value)) {
        *number = (int)value;
        return true;
    }
    (void)snprintf(expected, sizeof expected, "a %s from %d to %d", name, least, most);
    return refuse_reply(pmi, expected);
}

static bool expect(struct pmi *pmi, const char *command)
{
    char value[PMI_REPLY_LIMIT];
    if (!read_line(pmi))
        return false;
    if (!find_field(pmi, "cmd", value, sizeof value) || strcmp(value, command) != 0)
        return refuse_reply(pmi, command);
    if (find_field(pmi, "rc", value, sizeof value) && strcmp(value, "0") != 0)
        return refuse(pmi, "the launcher has refused a request, with '%.*s'", QUOTED_BYTES, pmi->reply);
    return true;
}

PRINTF_LIKE(3) static bool ask(struct pmi *pmi, const char *answer, const char *format, ...)
{
    char line[PMI_REQUEST_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof line)
        return refuse(pmi, "a request is longer than the limit of %d bytes", PMI_REQUEST_LIMIT);
    if (!pmi->send(line, (size_t)length))
        return refuse(pmi, "the launcher has hung up: %s", reason_of(errno));
    return expect(pmi, answer);
}

bool pmi_introduce(struct pmi *pmi, int id)
{
    /* The third setting is Hydra's debugging flag. */
    return ask(pmi, "initack", "cmd=initack pmiid=%d\n", id) && expect(pmi, "set") &&
           take_number(pmi, "size", 1, RANKS_MAX, &pmi->size) && expect(pmi, "set") &&
           take_number(pmi, "rank", 0, pmi->size - 1, &pmi->rank) && expect(pmi, "set");
}

static bool learn_limits(struct pmi *pmi)
{
    int key_limit = 0, value_limit = 0;
    if (!ask(pmi, "maxes", "cmd=get_maxes\n") || !take_number(pmi, "keylen_max", PMI_KEY_LIMIT, INT_MAX, &key_limit) ||
        !take_number(pmi, "vallen_max", LEAST_VALUE_LIMIT, INT_MAX, &value_limit))
        return false;
    pmi->piece_bytes = (size_t)min64(PMI_PIECE_LIMIT, (value_limit - 2) / 2); /* less the mark and a final zero */
    return true;
}

static bool learn_store(struct pmi *pmi)
{
    if (!ask(pmi, "my_kvsname", "cmd=get_my_kvsname\n"))
        return false;
    return (find_field(pmi, "kvsname", pmi->store, sizeof pmi->store) && *pmi->store) ||
           refuse_reply(pmi, "a kvsname of at most 256 letters");
}

bool pmi_start(struct pmi *pmi)
{
    int version;
    return ask(pmi, "response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n") &&
           take_number(pmi, "pmi_version", 1, 1, &version) && learn_limits(pmi) && learn_store(pmi) &&
           ask(pmi, "appnum", "cmd=get_appnum\n") && take_number(pmi, "appnum", -1, INT_MAX, &pmi->appnum) &&
           ask(pmi, "universe_size", "cmd=get_universe_size\n") &&
           take_number(pmi, "size", -1, INT_MAX, &pmi->universe_size);
}

bool pmi_finish(struct pmi *pmi)
{
    return ask(pmi, "finalize_ack", "cmd=finalize\n");
}

bool pmi_put(struct pmi *pmi, const char *key, const void *bytes, size_t length)
{
    for (size_t piece = 0, done = 0; piece == 0 || done < length; piece++) {
        char digits[2 * PMI_PIECE_LIMIT + 1];
        size_t count = (size_t)min64((int64_t)pmi->piece_bytes, (int64_t)(length - done));
        sodium_bin2hex(digits, sizeof digits, (const uint8_t *)bytes + done, count);
        done += count;
        if (!ask(pmi, "put_result", "cmd=put kvsname=%s key=" KEY_FORMAT " value=%s%c\n", pmi->store, pmi->rank, key,
                 piece, digits, done < length ? MORE_FOLLOW : LAST_PIECE))
            return false;
    }
    return true;
}

bool pmi_barrier(struct pmi *pmi)
{
    return ask(pmi, "barrier_out", "cmd=barrier_in\n");
}

bool pmi_get(struct pmi *pmi, int rank, const char *key, void *bytes, size_t capacity, size_t *length)
{
    for (size_t piece = 0, done = 0, count;; piece++) {
        char value[2 * PMI_PIECE_LIMIT + 2];
        const char *mark;
        if (!ask(pmi, "get_result", "cmd=get kvsname=%s key=" KEY_FORMAT "\n", pmi->store, rank, key, piece))
            return false;
        if (!find_field(pmi, "value", value, sizeof value) ||
            sodium_hex2bin((uint8_t *)bytes + done, capacity - done, value, strlen(value), NULL, &count, &mark) != 0 ||
            !(*mark == LAST_PIECE || (*mark == MORE_FOLLOW && count > 0)) || mark[1])
            return refuse_reply(pmi, "the value that was put");
        done += count;
        if (*mark == LAST_PIECE) {
            *length = done;
            return true;
        }
    }
}

void pmi_abort(const struct pmi *pmi, int status)
{
    char line[PMI_REQUEST_LIMIT];
    pmi->send(line, (size_t)snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", status));
}
