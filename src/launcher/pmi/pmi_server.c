/* Serves PMI's requests. A value is kept as it came, so the doubled semicolons of version 2 need no translation. */
#include "launcher/pmi/pmi_server.h"

#include "base/memory.h"
#include "base/text.h"

#include <limits.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LENGTH_DIGITS = 6, KEY_LIMIT = 64, NAME_LIMIT = 256 };

/* The fields follow one another, each with a zero at its end. */
struct pmi_request {
    char fields[PMI_SERVER_REQUEST_LIMIT + 1];
    size_t length;
};

char *pmi_mapping(const struct rank_map *map)
{
    const struct stripe *only = map->stripes;
    if (map->stripe_count == 1) /* a mapping repeats until all ranks are placed */
        return format_text("(vector,(%d,%d,%d))", only->first_host, only->hosts, only->width);
    char *text = duplicate_text("(vector");
    for (int rank = 0; rank < map->size && strlen(text) < PMI_SERVER_VALUE_LIMIT;) {
        int host = map_host_of(map, rank), width = 1, count = 1;
        while (rank + width < map->size && map_host_of(map, rank + width) == host)
            width++;
        for (int i = width; rank + i < map->size && map_host_of(map, rank + i) == host + i / width; i++)
            count = (i + 1) / width;
        append_text(&text, ",(%d,%d,%d)", host, count, width);
        rank += count * width;
    }
    append_text(&text, ")");
    if (strlen(text) < PMI_SERVER_VALUE_LIMIT)
        return text;
    free(text);
    return NULL;
}

static int compare_keys(const void *one, const void *other)
{
    return strcmp(one, other);
}

/* An entry is a key and its value, each with a zero. Returns it. */
static const char *store(struct pmi_job *job, const char *key, const char *value)
{
    char *entry = format_text("%s%c%s", key, '\0', value), **found = tsearch(entry, &job->values, compare_keys);
    if (!found)
        die_of_memory("a rank's PMI value");
    if (*found != entry)
        free(*found);
    return *found = entry;
}

static const char *look_up(const struct pmi_job *job, const char *key)
{
    char **found = tfind(key, &job->values, compare_keys);
    return found ? *found + strlen(key) + 1 : strcmp(key, "PMI_process_mapping") == 0 ? job->mapping : NULL;
}

static void put(struct pmi_job *job, const char *key, const char *value)
{
    size_t length = strlen(key) + strlen(value) + 2;
    job->puts.bytes = reallocate(job->puts.bytes, job->puts.length + length, 1);
    memcpy(job->puts.bytes + job->puts.length, store(job, key, value), length);
    job->puts.length += length;
}

PRINTF_LIKE(2) static void reply(struct pmi_session *session, const char *format, ...)
{
    char text[2 * PMI_SERVER_REQUEST_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *framed = session->is_version_2
                       ? format_text("%-*zucmd=%src=0;", LENGTH_DIGITS, strlen("cmd=rc=0;") + strlen(text), text)
                       : format_text("cmd=%s\n", text);
    session->handlers->send(session, framed, strlen(framed));
    free(framed);
}

static void reply_value(struct pmi_session *session, const char *command, const char *value)
{
    reply(session, "%s-response;found=%s%s;", command, value ? "TRUE;value=" : "FALSE", value ? value : "");
}

/* Frees `why`. */
static void fail(struct pmi_session *session, int status, char *why)
{
    for (char *letter = why; *letter; letter++)
        if (*letter < ' ' || *letter > '~') /* It is shown on a terminal. */
            *letter = '?';
    session->has_failed = true;
    session->handlers->fail(session, status, why);
    free(why);
}

/* Empty if the request lacks it. `prefix` ends with the equals sign. */
static const char *field(const struct pmi_request *request, const char *prefix)
{
    for (const char *next = request->fields; next < request->fields + request->length; next += strlen(next) + 1)
        if (text_after(next, prefix))
            return text_after(next, prefix);
    return "";
}

static int number_in(const struct pmi_request *request, const char *prefix, int otherwise)
{
    int64_t number;
    return text_to_integer(field(request, prefix), INT_MIN, INT_MAX, &number) ? (int)number : otherwise;
}

static void enter_fence(struct pmi_session *session)
{
    struct pmi_job *job = session->job;
    job->fencing += !session->is_fencing;
    session->is_fencing = true;
    if (job->fencing < job->local_size)
        return;
    struct blob puts = job->puts;
    job->puts = (struct blob){0};
    job->fencing = 0;
    job->fence(job, puts);
    free(puts.bytes);
}

void pmi_job_fenced(struct pmi_job *job, const char *puts, size_t length)
{
    for (const char *value, *last; length && (value = memchr(puts, '\0', length));) {
        if (!(last = memchr(value + 1, '\0', length - (size_t)(value + 1 - puts))))
            break;
        store(job, puts, value + 1);
        length -= (size_t)(last + 1 - puts);
        puts = last + 1;
    }
    LIST_FOR_EACH(link, &job->sessions) {
        struct pmi_session *session = CONTAINER_OF(link, struct pmi_session, link);
        if (session->is_fencing)
            reply(session, session->is_version_2 ? "kvs-fence-response;" : "barrier_out");
        session->is_fencing = false;
    }
}

/* The attributes of a host share the store, under keys that no put can have: a field ends at such a semicolon. */
static char *attribute_key(const struct pmi_request *request)
{
    return format_text("; %s", field(request, "key="));
}

static void get_attribute(struct pmi_session *session, char *key, bool waits)
{
    const char *value = look_up(session->job, key);
    if (key != session->awaited)
        free(session->awaited);
    session->awaited = !value && waits ? key : NULL;
    if (session->awaited)
        return;
    reply_value(session, "info-getnodeattr", value);
    free(key);
}

static void put_attribute(struct pmi_session *session, char *key, const char *value)
{
    store(session->job, key, value);
    free(key);
    reply(session, "info-putnodeattr-response;");
    LIST_FOR_EACH(link, &session->job->sessions) {
        struct pmi_session *other = CONTAINER_OF(link, struct pmi_session, link);
        if (other->awaited)
            get_attribute(other, other->awaited, true);
    }
}

#define IS(name) (strcmp(command, name) == 0)

static bool serve_version_1(struct pmi_session *session, const char *command, const struct pmi_request *request)
{
    struct pmi_job *job = session->job;
    const char *key = field(request, "key="), *value = look_up(job, key);
    if (IS("get_maxes")) {
        reply(session, "maxes kvsname_max=%d keylen_max=%d vallen_max=%d rc=0", NAME_LIMIT, KEY_LIMIT,
              PMI_SERVER_VALUE_LIMIT);
    } else if (IS("get_appnum")) {
        reply(session, "appnum appnum=%d rc=0", session->appnum);
    } else if (IS("get_universe_size")) {
        reply(session, "universe_size size=%d rc=0", job->universe_size);
    } else if (IS("get_my_kvsname")) {
        reply(session, "my_kvsname kvsname=%s rc=0", job->name);
    } else if (IS("put")) {
        put(job, key, field(request, "value="));
        reply(session, "put_result rc=0 msg=success");
    } else if (IS("get")) {
        reply(session, "get_result rc=%s value=%s", value ? "0 msg=success" : "-1 msg=key_not_found",
              value ? value : "unknown");
    } else {
        return false;
    }
    return true;
}

static bool serve_version_2(struct pmi_session *session, const char *command, const struct pmi_request *request)
{
    struct pmi_job *job = session->job;
    const char *key = field(request, "key=");
    if (IS("job-getid")) {
        reply(session, "job-getid-response;jobid=%s;", job->name);
    } else if (IS("kvs-put")) {
        put(job, key, field(request, "value="));
        reply(session, "kvs-put-response;");
    } else if (IS("info-getjobattr") && strcmp(key, "universeSize") == 0) {
        reply(session, "info-getjobattr-response;found=TRUE;value=%d;", job->universe_size);
    } else if (IS("kvs-get") || IS("info-getjobattr")) {
        reply_value(session, command, look_up(job, key));
    } else if (IS("info-putnodeattr")) {
        put_attribute(session, attribute_key(request), field(request, "value="));
    } else if (IS("info-getnodeattr")) {
        get_attribute(session, attribute_key(request), text_is_among(field(request, "wait="), "true"));
    } else {
        return false;
    }
    return true;
}

static void greet(struct pmi_session *session, const char *command, const struct pmi_request *request)
{
    if (IS("initack"))
        session->handlers->greet(session, number_in(request, "pmiid=", -1));
    else if (IS("fullinit")) /* Slurm's client has the second name */
        session->handlers->greet(session, number_in(request, "pmirank=", number_in(request, "srcid=", -1)));
    if (!session->job)
        fail(session, 1, duplicate_text("it has named no rank of this host; PMI_ID and PMI_RANK must not be changed"));
    else if (session->is_version_2)
        reply(session,
              "fullinit-response;pmi-version=2;pmi-subversion=0;rank=%d;size=%d;appnum=%d;debugged=FALSE;"
              "pmiverbose=FALSE;",
              session->rank, session->job->size, session->appnum);
    else
        reply(session, "initack\ncmd=set size=%d\ncmd=set rank=%d\ncmd=set debug=0", session->job->size, session->rank);
}

static void serve(struct pmi_session *session, const struct pmi_request *request)
{
    const char *command = *field(request, "cmd=") ? field(request, "cmd=") : field(request, "mcmd=");
    if (IS("inherit") && !session->job) {
        session->is_inherited = true;
        session->rank = number_in(request, "pmiid=", -1);
    } else if (IS("init") && session->is_inherited && session->job) {
        fail(session, 1,
             duplicate_text("it has started a further MPI program in another network namespace, where one is served"));
    } else if (IS("init")) {
        bool is_version_2 = number_in(request, "pmi_version=", 1) == 2;
        reply(session, "response_to_init pmi_version=%d pmi_subversion=%d rc=0", 1 + is_version_2, !is_version_2);
        session->is_version_2 = is_version_2;
        if (session->is_inherited && !is_version_2)
            session->handlers->greet(session, session->rank);
    } else if (!session->job) {
        greet(session, command, request);
    } else if (IS("barrier_in") || IS("kvs-fence")) {
        enter_fence(session);
    } else if (IS("finalize")) {
        session->handlers->finalize(session);
        reply(session, session->is_version_2 ? "finalize-response;" : "finalize_ack");
    } else if (IS("abort")) {
        int status = number_in(request, "exitcode=", 1);
        fail(session, status, format_text("its own MPI has aborted with code %d", status));
    } else if (!(session->is_version_2 ? serve_version_2 : serve_version_1)(session, command, request)) {
        fail(session, 1,
             format_text("its own MPI has sent the PMI request '%.40s', which mpiexec does not serve; spawning and "
                         "published names need Tutti's library",
                         command));
    }
}

static void split(struct pmi_request *request, const char *bytes, size_t length, char separator)
{
    memcpy(request->fields, bytes, length);
    request->fields[request->length = length] = '\0';
    for (char *letter = request->fields; letter < request->fields + length; letter++)
        if (*letter == ';' && separator == ';' && letter[1] == ';')
            letter++;
        else if (*letter == separator)
            *letter = '\0';
}

/* Returns the bytes that it has used, or 0 if the request is not whole. */
static size_t take_request(struct pmi_session *session, const char *bytes, size_t length)
{
    const char *end = memchr(bytes, '\n', length);
    int64_t size = end ? end - bytes : (int64_t)length;
    size_t start = session->is_version_2 ? LENGTH_DIGITS : 0;
    if (length < start)
        return 0;
    char digits[LENGTH_DIGITS + 1] = "";
    if ((start && !text_to_integer(text_trim(memcpy(digits, bytes, start)), 0, INT_MAX, &size)) ||
        size > PMI_SERVER_REQUEST_LIMIT) {
        fail(session, 1,
             format_text("its own MPI has sent no PMI request of at most %d bytes", PMI_SERVER_REQUEST_LIMIT));
        return 0;
    }
    size_t whole = (size_t)size + (start ? start : 1);
    if (whole > length)
        return 0;
    struct pmi_request request;
    split(&request, bytes + start, (size_t)size, start ? ';' : ' ');
    serve(session, &request);
    return whole;
}

size_t pmi_session_take(struct pmi_session *session, const char *bytes, size_t length)
{
    size_t used = 0;
    for (size_t step = 1; step && used < length && !session->has_failed; used += step)
        step = take_request(session, bytes + used, length - used);
    return session->has_failed ? length : used;
}

void pmi_session_join(struct pmi_session *session, struct pmi_job *job, int rank, int appnum)
{
    if (!job->sessions.next)
        list_init(&job->sessions);
    list_append(&job->sessions, &session->link);
    session->job = job;
    session->rank = rank;
    session->appnum = appnum;
}

void pmi_session_close(struct pmi_session *session)
{
    if (session->job)
        list_remove(&session->link);
    free(session->awaited);
}

bool pmi_job_close(struct pmi_job *job)
{
    if (!list_is_empty(&job->sessions))
        return false;
    tdestroy(job->values, free);
    free(job->puts.bytes);
    return true;
}
