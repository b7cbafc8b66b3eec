/* The records of mpiexec --trace, from the spool to the events. Each piece is for the next of two ranks. */
#include "base/shared_file.h"
#include "fuzz/mocks.h"
#include "launcher/trace/replay.h"
#include "launcher/trace/spool.h"
#include "launcher/trace/trace_file.h"

#include <unistd.h>

enum { RANKS = 2 };

static bool never(void)
{
    return false;
}

static void feed_timeline(void)
{
    int output = shared_file_create("events"), rank = 0;
    spool_open(shared_file_create("spool"), RANKS);
    for (struct bytes piece; next_piece(&piece); rank = (rank + 1) % RANKS)
        spool_append(rank, piece.start, piece.length);
    trace_file_open(dup(output));
    spool_seal();
    replay(RANKS, 0, 1000000, never);
    spool_close();
    trace_file_close();
    char text[4096] = "";
    REQUIRE(!trace_file_error && !spool_error && pread(output, text, sizeof text - 1, 0) > 0);
    REQUIRE(!strstr(text, "\"ts\":-") && !strstr(text, "\"dur\":-"));
    say("%s", text);
    close(output);
}

static void put_record(enum trace_kind kind, const int64_t *fields, size_t count)
{
    uint8_t record[TRACE_RECORD_MAX];
    put(record, (size_t)(trace_put(record, kind, fields, count) - record));
}

static void put_entry(int64_t time, enum trace_kind kind)
{
    put_record(TRACE_START, TRACE_FIELDS(time));
    put_record(TRACE_THREAD, TRACE_FIELDS(0));
    put_record(TRACE_FUNCTION_NAME, TRACE_FIELDS(1));
    put_text("f");
    put_record(TRACE_COMM, TRACE_FIELDS(0, 7, 0));
    put_record(kind, TRACE_FIELDS(0, 0));
}

static void put_receiver(void)
{
    put_entry(1000, TRACE_ENTER);
    put_record(TRACE_POST, TRACE_FIELDS(0, TRACE_ANY, TRACE_ANY, 5, 8));
    put_record(TRACE_RECEIVED, TRACE_FIELDS(0, 1, 1, 5, 4, 0));
    put_record(TRACE_EXIT, TRACE_FIELDS(1000));
    put_record(TRACE_ENTER, TRACE_FIELDS(3000, 0));
    put_record(TRACE_EXIT, TRACE_FIELDS(10));
}

static void timeline_samples(void)
{
    /* By the clocks, the message arrives at 2 us and leaves at 9. So the next call, at 5, is put off as much. */
    static const char *const effects[] = {"\"ts\":9.002,\"id\":1}", "\"ts\":12.001,"};
    for (size_t i = 0; i < COUNT_OF(effects); i++) {
        put_receiver();
        cut();
        put_entry(9000, TRACE_ENTER);
        put_record(TRACE_SEND, TRACE_FIELDS(0, 0, 0, 5, 4));
        sample(effects[i]);
    }
    put_receiver();
    sample("\"args\":{\"peer\":1,\"tag\":5,\"bytes\":4,\"comm\":\"unnamed 00000007\"}},\n{\"ph\":\"X\"");
    put_entry(0, TRACE_ENTER_VAIN);
    put_record(TRACE_EXIT, TRACE_FIELDS(10));
    put_record(TRACE_POLLS, TRACE_FIELDS(0, 0, 20, 300, 500));
    sample("\"dur\":0.499,\"name\":\"f\",\"args\":{\"count\":21,");
    put_entry(0, TRACE_ENTER);
    put_record(TRACE_CLOCK, TRACE_FIELDS(INT64_MIN));
    put_record(TRACE_WITHDRAWN, TRACE_FIELDS(3));
    put_record(TRACE_COMM, TRACE_FIELDS(-1, 0, 200));
    sample("\"unfinished\":true");
}

FUZZ_TARGET(timeline, .feed = feed_timeline, .samples = timeline_samples)
