/* The PMI server: the map of hosts against a plain reading, and seeded puts and gets on several hosts, in both
 * versions, with requests that arrive in bits. */
#include "launcher/pmi/pmi_server.h"
#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { HOSTS = 3, LOCAL_SIZE = 2, SIZE = HOSTS * LOCAL_SIZE, KEYS = 8, ROUNDS = 300 };

static struct pmi_job jobs[HOSTS];
static struct pmi_session sessions[SIZE];
static char replies[SIZE][256], failure[256], gathered[1 << 12];
static size_t gathered_bytes;
static int fenced_hosts, finalized, failed_status;

static void send_reply(struct pmi_session *session, const char *bytes, size_t length)
{
    char *reply = replies[session - sessions];
    assert_string_equal(reply, "");
    snprintf(reply, sizeof *replies, "%.*s", (int)length, bytes);
}

static void greet(struct pmi_session *session, int rank)
{
    if (rank >= 0 && rank < SIZE)
        pmi_session_join(session, &jobs[rank / LOCAL_SIZE], rank, rank % 2);
}

static void finalize(struct pmi_session *session UNUSED)
{
    finalized++;
}

static void on_failure(struct pmi_session *session UNUSED, int status, const char *why)
{
    failed_status = status;
    snprintf(failure, sizeof failure, "%s", why);
}

static void fence(struct pmi_job *job UNUSED, struct blob puts)
{
    if (puts.length)
        memcpy(gathered + gathered_bytes, puts.bytes, puts.length);
    gathered_bytes += puts.length;
    if (++fenced_hosts < HOSTS)
        return;
    for (int host = 0; host < HOSTS; host++)
        pmi_job_fenced(&jobs[host], gathered, gathered_bytes);
    gathered_bytes = fenced_hosts = 0;
}

/* Returns the reply, if any, without its length. */
PRINTF_LIKE(2) static const char *ask(int rank, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bool is_version_2 = sessions[rank].is_version_2;
    char *request = is_version_2 ? format_text("%-6d%s", length, text) : format_text("%s\n", text);
    *replies[rank] = '\0';
    assert_int_equal(pmi_session_take(&sessions[rank], request, (size_t)random() % strlen(request)), 0);
    assert_int_equal(pmi_session_take(&sessions[rank], request, strlen(request)), strlen(request));
    free(request);
    if (!is_version_2 || !*replies[rank])
        return replies[rank];
    assert_int_equal(strtol(replies[rank], NULL, 10), strlen(replies[rank]) - 6);
    return replies[rank] + 6;
}

static void begin(int version)
{
    static const struct pmi_handlers handlers = {send_reply, greet, finalize, on_failure};
    for (int host = 0; host < HOSTS; host++)
        jobs[host] = (struct pmi_job){SIZE, LOCAL_SIZE, 9, "job", "(vector,(0,3,2))", .fence = fence};
    for (int rank = 0; rank < SIZE; rank++) {
        sessions[rank] = (struct pmi_session){.handlers = &handlers};
        char *greeting = version == 1
                             ? format_text("cmd=initack\ncmd=set size=6\ncmd=set rank=%d\ncmd=set debug=0\n", rank)
                             : format_text("rank=%d;size=6;appnum=%d;", rank, rank % 2);
        if (version == 1)
            assert_string_equal(ask(rank, "cmd=initack pmiid=%d", rank), greeting);
        assert_non_null(strstr(ask(rank, "cmd=init pmi_version=%d pmi_subversion=0", version), "rc=0"));
        if (version == 2)
            assert_non_null(strstr(ask(rank, "cmd=fullinit;pmirank=%d;", rank), greeting));
        free(greeting);
    }
}

static void end(void)
{
    assert_false(pmi_job_close(jobs));
    for (int rank = 0; rank < SIZE; rank++)
        pmi_session_close(&sessions[rank]);
    for (int host = 0; host < HOSTS; host++)
        assert_true(pmi_job_close(&jobs[host]));
}

static void exchange(int version)
{
    long values[KEYS] = {0};
    begin(version);
    for (int round = 0; round < ROUNDS; round++) {
        int key = (int)(random() % KEYS), first = (int)(random() % SIZE);
        values[key] = 1 + random();
        ask((int)(random() % SIZE),
            version == 1 ? "cmd=put kvsname=job key=k%d value=%ld;;=" : "cmd=kvs-put;key=k%d;value=%ld;;=;", key,
            values[key]);
        for (int i = 0; i < SIZE; i++)
            assert_int_equal(*ask((first + i) % SIZE, version == 1 ? "cmd=barrier_in" : "cmd=kvs-fence;") != 0,
                             i == SIZE - 1);
        for (int rank = 0; rank < SIZE; rank++) {
            assert_non_null(strstr(replies[rank], version == 1 ? "barrier_out" : "kvs-fence-response"));
            key = (int)(random() % KEYS);
            char *value = format_text("value=%ld;;=%s", values[key], version == 1 ? "\n" : ";rc=0;");
            const char *reply = ask(rank, version == 1 ? "cmd=get kvsname=job key=k%d" : "cmd=kvs-get;key=k%d;", key);
            assert_non_null(strstr(reply, values[key] ? value : version == 1 ? "rc=-1" : "found=FALSE"));
            free(value);
        }
    }
    finalized = 0;
    assert_non_null(strstr(ask(0, version == 1 ? "cmd=finalize" : "cmd=finalize;"), "cmd=finalize"));
    assert_int_equal(finalized, 1);
    end();
}

static void values_reach_every_host(void **state UNUSED)
{
    exchange(1);
    exchange(2);
}

static void attributes_stay_on_their_host(void **state UNUSED)
{
    begin(2);
    assert_string_equal(ask(1, "cmd=info-getnodeattr;key=a;wait=TRUE;"), "");
    ask(2, "cmd=info-putnodeattr;key=a;value=far;");
    assert_string_equal(replies[1], "");
    ask(0, "cmd=info-putnodeattr;key=a;value=near;");
    assert_non_null(strstr(replies[1], "found=TRUE;value=near;"));
    assert_non_null(strstr(ask(4, "cmd=info-getnodeattr;key=a;wait=FALSE;"), "found=FALSE"));
    assert_non_null(strstr(ask(0, "cmd=kvs-get;key=a;"), "found=FALSE"));
    assert_non_null(strstr(ask(0, "cmd=info-getjobattr;key=universeSize;"), "value=9;"));
    end();
}

static void failures_name_their_cause(void **state UNUSED)
{
    begin(1);
    ask(0, "cmd=abort exitcode=7");
    assert_int_equal(failed_status, 7);
    ask(1, "mcmd=spawn");
    assert_non_null(strstr(failure, "'spawn'"));
    static char endless[PMI_SERVER_REQUEST_LIMIT + 1];
    assert_int_equal(pmi_session_take(&sessions[2], memset(endless, 'x', sizeof endless), sizeof endless),
                     sizeof endless);
    assert_non_null(strstr(failure, "at most 4096 bytes"));
    end();
}

static void mappings_place_every_rank(void **state UNUSED)
{
    for (int round = 0; round < 10 * ROUNDS; round++) {
        int hosts[40], size = 1 + (int)(random() % 40), count = 1 + (int)(random() % 4),
                       width = 1 + (int)(random() % 4);
        for (int rank = 0; rank < size; rank++)
            hosts[rank] = (int)((round % 2 && random() % 5 == 0 ? random() : rank / width) % count);
        struct rank_map map = map_compress(hosts, size);
        char *mapping = pmi_mapping(&map);
        for (int rank = 0; rank < size;)
            for (char *block = strstr(mapping, ",("); block; block = strstr(block, ",(")) {
                long first = strtol(block + 2, &block, 10), span = strtol(block + 1, &block, 10);
                long each = strtol(block + 1, &block, 10);
                for (long i = 0; i < span * each && rank < size; i++)
                    assert_int_equal(hosts[rank++], first + i / each);
            }
        free(mapping);
        free(map.stripes);
    }
    int hosts[2000];
    for (size_t rank = 0; rank < COUNT_OF(hosts); rank++)
        hosts[rank] = (int)(random() % 9);
    struct rank_map map = map_compress(hosts, COUNT_OF(hosts));
    assert_null(pmi_mapping(&map));
    free(map.stripes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_reach_every_host), cmocka_unit_test(attributes_stay_on_their_host),
        cmocka_unit_test(failures_name_their_cause), cmocka_unit_test(mappings_place_every_rank)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
