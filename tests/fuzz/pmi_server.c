/* The PMI server, for a host with two ranks. The pieces go to the two in turns, and then, as the puts of other hosts,
 * to the job. */
#include "launcher/pmi/pmi_server.h"
#include "fuzz/fuzz.h"

static struct pmi_job served;

static void send_reply(struct pmi_session *session UNUSED, const char *bytes, size_t length)
{
    say("%.*s", (int)length, bytes);
}

static void greet(struct pmi_session *session, int rank)
{
    if (rank == 0 || rank == 1)
        pmi_session_join(session, &served, rank, 0);
}

static void finalize(struct pmi_session *session)
{
    say("rank %d has finalized", session->rank);
}

static void on_failure(struct pmi_session *session UNUSED, int status, const char *why)
{
    say("status %d: %s", status, why);
}

static void fence(struct pmi_job *job, struct blob puts)
{
    pmi_job_fenced(job, puts.bytes, puts.length);
}

static void feed(void)
{
    static const struct pmi_handlers handlers = {send_reply, greet, finalize, on_failure};
    struct pmi_session sessions[2] = {{.handlers = &handlers}, {.handlers = &handlers}};
    served = (struct pmi_job){2, 2, 2, "job", NULL, .fence = fence};
    list_init(&served.sessions);
    struct bytes piece;
    for (int turn = 0; next_piece(&piece); turn = (turn + 1) % 3)
        if (turn < 2)
            REQUIRE(pmi_session_take(&sessions[turn], piece.start, piece.length) <= piece.length);
        else
            pmi_job_fenced(&served, piece.start, piece.length);
    pmi_session_close(&sessions[0]);
    pmi_session_close(&sessions[1]);
    REQUIRE(pmi_job_close(&served));
}

static void start(int rank, int version)
{
    if (version == 1)
        put_text("cmd=initack pmiid=%d\ncmd=init pmi_version=1 pmi_subversion=1\n", rank);
    else
        put_text("cmd=init pmi_version=2 pmi_subversion=0\n23    cmd=fullinit;pmirank=%d;", rank);
}

static void request(const char *text)
{
    put_text("%6zu%s", strlen(text), text);
}

static void samples(void)
{
    start(0, 1), put_text("cmd=get_maxes\ncmd=get_appnum\ncmd=get_universe_size\ncmd=get_my_kvsname\n");
    put_text("cmd=put key=a value=b\ncmd=barrier_in\n"), cut(), start(1, 1);
    put_text("cmd=barrier_in\ncmd=get key=a\ncmd=finalize\n"), sample("value=b");
    start(0, 1), cut(), start(1, 1), cut(), put("a\0far\0cut\0sh", 12), cut(), put_text("cmd=get key=a\n"),
        sample("value=far");
    start(0, 2), request("cmd=job-getid;"), request("cmd=info-getnodeattr;key=a;wait=TRUE;");
    cut(), start(1, 2), request("cmd=info-putnodeattr;key=a;value=b;;c;"), sample("value=b;;c;");
    start(0, 2), request("cmd=kvs-put;key=a;value=b;"), request("cmd=kvs-get;key=a;"), request("cmd=kvs-fence;"),
        request("cmd=abort;"), sample("status 1: its own MPI has aborted");
    start(0, 2), put_text("999999"), sample("at most 4096");
    start(0, 2), put_text("-1    "), sample("at most 4096");
    start(7, 1), sample("no rank of this host");
    put_text("cmd=get key=a\n"), sample("no rank of this host");
    start(0, 1), put_text("cmd=\033[2J\n"), sample("'?[2J'");
}

FUZZ_TARGET(pmi_server, feed, samples)
