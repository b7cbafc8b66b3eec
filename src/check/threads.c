/* Thread levels. A call is bound by the level of the session that its objects belong to. One without such an object is
 * the world model's, unless the process has sessions. */
#include "check/threads.h"

#include "base/memory.h"
#include "file/file.h"
#include "job/finding.h"
#include "message/core/request.h"
#include "observe/arguments.h"
#include "window/window.h"

#include <string.h>
#include <sys/prctl.h>

enum { REQUESTS_COMPARED = 16 }; /* of each call, since each pair of them is */

static struct thread_rules world = {.level = MPI_THREAD_MULTIPLE};
static bool has_sessions;

/* The outermost call of each thread that is in one. */
static struct visit {
    struct call *call;
    const struct thread_rules *rules; /* only compared, like the next */
    const struct comm *collective_comm;
} * visits;
static size_t visit_count, visit_room;

/* The library's own threads run the program's ops and conversions, which may call MPI. */
static bool is_own_thread(void)
{
    static _Thread_local char name[16];
    if (!*name)
        prctl(PR_GET_NAME, name);
    return strncmp(name, "tutti-", strlen("tutti-")) == 0;
}

static const struct thread_rules *rules_of(const struct call *call)
{
    const struct win *win = call_object(call, ARG_WIN);
    const struct file *file = call_object(call, ARG_FILE);
    const struct comm *comm = win ? win->comm : file ? file->comm : call_object(call, ARG_COMM);
    const struct session *session = comm ? comm->session : call_object(call, ARG_SESSION);
    return session ? &session->threads : comm || !has_sessions ? &world : NULL;
}

static bool share_request(const struct call *call, const struct call *other)
{
    /* Where one thread waits, a lone test by another may never find the request complete. */
    if (!(call->function->flags & other->function->flags & CALL_COMPLETES_REQUESTS) ||
        call->function->id == FUNCTION_Test || other->function->id == FUNCTION_Test)
        return false;
    for (int i = 0; i < min64(call_request_count(call), REQUESTS_COMPARED); i++) {
        const struct request *request = call_request(call, i);
        if (!request || request->phase == REQUEST_INACTIVE || request->object.predefined)
            continue;
        for (int j = 0; j < min64(call_request_count(other), REQUESTS_COMPARED); j++)
            if (call_request(other, j) == request)
                return true;
    }
    return false;
}

static void compare(const struct visit *visit, const struct visit *other)
{
    struct finding finding = {FINDING_THREAD, {finding_call_at(visit->call->site), finding_call_at(other->call->site)}};
    bool has_same_rules = visit->rules && visit->rules == other->rules;
    if (has_same_rules && visit->rules->level == MPI_THREAD_SERIALIZED)
        finding_report(finding, "two threads are in MPI calls at once, but the thread level is MPI_THREAD_SERIALIZED");
    else if (has_same_rules &&
             (visit->call->function->id == FUNCTION_Finalize || other->call->function->id == FUNCTION_Finalize))
        finding_report(finding, "one thread finalizes MPI while another is in an MPI call");
    else if (visit->collective_comm && visit->collective_comm == other->collective_comm)
        finding_report(finding, "two threads are in collectives on one communicator at once");
    else if (share_request(visit->call, other->call))
        finding_report(finding, "two threads are completing the same request");
}

static void check_thread(struct call *call, const struct thread_rules *rules)
{
    struct finding finding = {FINDING_THREAD, {finding_call_at(call->site), finding_call_at(rules->site)}};
    if (rules->level == MPI_THREAD_SINGLE || rules->level == MPI_THREAD_FUNNELED)
        finding_report(finding, "a thread other than the main one calls MPI, but the thread level is MPI_THREAD_%s",
                       rules->level == MPI_THREAD_SINGLE ? "SINGLE" : "FUNNELED");
    else if (call->function->id == FUNCTION_Finalize)
        finding_report(finding, "MPI is finalized by another thread than the one that initialized it");
}

static void before(struct call *call)
{
    if (call->outer || call->function->id == FUNCTION_NONE || is_own_thread() ||
        call->function->flags & (CALL_IS_THREAD_SAFE | CALL_IS_INTERNAL | CALL_INITIALIZES))
        return;
    call_site(call); /* which other threads cannot find */
    struct visit visit = {call, call->function->id == FUNCTION_Finalize ? &world : rules_of(call),
                          call->function->flags & CALL_IS_COLLECTIVE ? call_object(call, ARG_COMM) : NULL};
    if (visit.rules && visit.rules->main_thread && visit.rules->main_thread != __builtin_thread_pointer())
        check_thread(call, visit.rules);
    for (size_t i = 0; i < visit_count; i++)
        compare(&visit, &visits[i]);
    if (visit_count == visit_room)
        visits = reallocate(visits, ++visit_room, sizeof *visits);
    visits[visit_count++] = visit;
}

static void after(struct call *call)
{
    for (size_t i = 0; i < visit_count; i++)
        if (visits[i].call == call)
            visits[i] = visits[--visit_count];
}

void threads_watch(struct session *session, int level)
{
    static struct observer observer = {.before = before, .after = after};
    calls_observe(&observer);
    has_sessions |= session != NULL;
    *(session ? &session->threads : &world) =
        (struct thread_rules){level, call_current_site(), __builtin_thread_pointer()};
}
