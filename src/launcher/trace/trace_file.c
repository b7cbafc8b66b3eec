/* One event to a line. There may be hundreds of millions, for which printf is several times too slow. */
#include "launcher/trace/trace_file.h"

#include "base/memory.h"
#include "launcher/monitor/json.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define OPENING "{\"displayTimeUnit\":\"ns\",\"traceEvents\":["
#define CLOSING "\n]}\n"

enum { FLUSH_BYTES = 128 << 10, EVENT_MAX = 64 << 10 }; /* A name has at most 1.6 KB, and an event 20 of them. */

int trace_file_error;
static int file;
static char *buffer, *at;
static int64_t flows;
static int64_t written, written_before; /* both end with an event */
static bool is_first;

static inline ALWAYS_INLINE void put(const char *text)
{
    at = mempcpy(at, text, strlen(text));
}

/* With at least `width` digits. */
static void put_digits(uint64_t number, int width)
{
    char digits[40] = "", *first = digits + 20;
    for (; number || width > 0; number /= 10, width--)
        *--first = (char)('0' + number % 10);
    memcpy(at, first, 20);
    at += digits + 20 - first;
}

/* These are inline so that the lengths of their texts are constants. No number is negative. */
static inline ALWAYS_INLINE void put_number(const char *before, int64_t number)
{
    put(before);
    put_digits((uint64_t)number, 1);
}

/* The format counts microseconds. */
static inline ALWAYS_INLINE void put_time(const char *before, int64_t time)
{
    put_number(before, time / 1000);
    put(".");
    put_digits((uint64_t)time % 1000, 3);
}

static bool write_all(const char *start, const char *end)
{
    for (ssize_t length; start < end; start += length)
        if ((length = write(file, start, (size_t)(end - start))) < 0) {
            trace_file_error = trace_file_error ? trace_file_error : errno;
            return false;
        }
    return true;
}

static void flush(void)
{
    if (!trace_file_error && write_all(buffer, at)) {
        written_before = written;
        written += at - buffer;
    }
    at = buffer;
}

static inline ALWAYS_INLINE void begin(const char *text, int rank)
{
    if (!is_first)
        put(",");
    put("\n{");
    is_first = false;
    put(text);
    put_number(",\"pid\":", rank);
}

static inline ALWAYS_INLINE void begin_at(const char *text, struct moment moment)
{
    begin(text, moment.rank);
    put_number(",\"tid\":", moment.track);
    put_time(",\"ts\":", moment.time);
}

void slice_end(void)
{
    put("}}");
    if (at - buffer >= FLUSH_BYTES)
        flush();
}

void trace_file_open(int descriptor)
{
    file = descriptor;
    at = buffer = allocate(FLUSH_BYTES + EVENT_MAX, 1);
    is_first = true;
    put(OPENING);
    flush();
}

static bool close_at(int64_t length)
{
    const char *rest = length ? CLOSING : OPENING CLOSING;
    return ftruncate(file, length) == 0 && lseek(file, length, SEEK_SET) == length &&
           write_all(rest, rest + strlen(rest));
}

void trace_file_close(void)
{
    put(CLOSING);
    flush();
    if (trace_file_error && !close_at(written))
        close_at(written_before);
    free(buffer);
    if (close(file) != 0 && !trace_file_error) /* NFS tells only now. */
        trace_file_error = errno;
}

char *trace_file_quote(const char *text)
{
    char *json = NULL;
    size_t length;
    FILE *stream = open_memstream(&json, &length);
    if (stream)
        json_put_text(stream, text);
    if (!stream || fclose(stream) != 0)
        die_of_memory("a name in the timeline");
    return json;
}

static void add_key(const char *key)
{
    if (at[-1] != '{')
        put(",");
    put("\"");
    put(key);
    put("\":");
}

void slice_add_number(const char *key, int64_t number)
{
    add_key(key);
    put_number("", number);
}

void slice_add_time(const char *key, int64_t time)
{
    add_key(key);
    put_time("", time);
}

void slice_add_json(const char *key, const char *json)
{
    add_key(key);
    put(json);
}

void trace_file_name_process(int rank, const char *name)
{
    begin("\"ph\":\"M\",\"name\":\"process_name\"", rank);
    put(",\"args\":{");
    slice_add_json("name", name);
    slice_end();
    begin("\"ph\":\"M\",\"name\":\"process_sort_index\"", rank);
    put_number(",\"args\":{\"sort_index\":", rank);
    slice_end();
}

void trace_file_name_thread(int rank, int64_t track, const char *name)
{
    begin("\"ph\":\"M\",\"name\":\"thread_name\"", rank);
    put_number(",\"tid\":", track);
    put(",\"args\":{");
    slice_add_json("name", name);
    slice_end();
}

void slice_begin(const char *name, struct moment start, int64_t end)
{
    begin_at("\"ph\":\"X\",\"cat\":\"mpi\"", start);
    put_time(",\"dur\":", end - start.time);
    put(",\"name\":");
    put(name);
    put(",\"args\":{");
}

void trace_file_add_flow(struct moment from, struct moment to)
{
    begin_at("\"ph\":\"s\",\"cat\":\"mpi\",\"name\":\"message\"", from);
    put_number(",\"id\":", ++flows);
    put("}");
    begin_at("\"ph\":\"f\",\"bp\":\"e\",\"cat\":\"mpi\",\"name\":\"message\"", to);
    put_number(",\"id\":", flows);
    put("}");
    if (at - buffer >= FLUSH_BYTES)
        flush();
}
