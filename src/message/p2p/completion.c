/* The waits and tests for requests that the program holds. They work on its arrays of handles in place. */
#include "message/p2p/completion.h"

#include "base/settings.h"
#include "message/core/loss.h"
#include "message/core/sender.h"
#include "message/p2p/stall.h"
#include "object/error.h"

#include <stdio.h>

/* The state of a search through an array of handles. */
struct request_search {
    const MPI_Request *handles;
    int count;
    int at;
    uint64_t completions; /* the channel's count at the last look */
};

/* What a call on several requests has to say about those that failed. */
struct failures {
    int first;            /* an index into the array of handles, or -1 */
    int error;            /* of the first */
    struct object *owner; /* of the first; retained */
    bool has_death;       /* any of them; valid once there is a first */
    char explanation[MPI_MAX_ERROR_STRING];
};

static struct request *find(MPI_Request handle)
{
    return object_find(OBJECT_REQUEST, (uintptr_t)handle);
}

/* Null for a null handle or an inactive request. */
static struct request *find_active(MPI_Request handle)
{
    struct request *request = find(handle);
    return request && request->phase != REQUEST_INACTIVE ? request : NULL;
}

int bad_request(const MPI_Request *handles, int count, int index)
{
    char name[40] = "request";
    if (count > 1)
        snprintf(name, sizeof name, "array_of_requests[%d]", index);
    return bad_handle(name, OBJECT_REQUEST, (uintptr_t)handles[index]);
}

static inline int check_handles(int count, const MPI_Request *handles)
{
    for (int i = 0; i < count; i++)
        if (unlikely(!find(handles[i]) && handles[i] != MPI_REQUEST_NULL))
            return bad_request(handles, count, i);
    return MPI_SUCCESS;
}

/* Without a handle, the request stays as it is. */
static NOINLINE int conclude_in_full(struct request *request, MPI_Request *handle, MPI_Status *status)
{
    int error = request_outcome(request, status);
    if (unlikely(error))
        request_blame(request);
    if (!handle)
        return error;
    if (request->methods && request->methods->start) {
        request->phase = REQUEST_INACTIVE;
        return error;
    }
    *handle = MPI_REQUEST_NULL;
    int release_error = request_free(request);
    return error ? error : release_error;
}

/* Gives the status and error of a complete request. Only ATTEMPT_LOOK may have been given constant handles. */
static inline int conclude(struct request *request, const MPI_Request *handle, MPI_Status *status, enum attempt attempt)
{
    if (attempt == ATTEMPT_LOOK)
        return conclude_in_full(request, NULL, status);
    if (unlikely(!request_is_plain_success(request)))
        return conclude_in_full(request, (MPI_Request *)handle, status);
    *(MPI_Request *)handle = MPI_REQUEST_NULL;
    request_conclude_plain(request, status);
    return MPI_SUCCESS;
}

static bool reach(const struct condition *condition, void *subject, enum attempt attempt)
{
    if (attempt != ATTEMPT_WAIT)
        return progress_try(condition, subject);
    progress_wait_for(condition, subject);
    return true;
}

static NOINLINE void attend_rendezvous(int count, const MPI_Request *handles)
{
    int awaited = 0;
    for (int i = 0; i < count; i++) {
        const struct request *request = find(handles[i]);
        awaited +=
            request && request->transfer.stage == SEND_AWAITING_CTS && request->transfer.send_flags & SEND_READABLE;
    }
    if (awaited == main_channel.readable_rendezvous)
        shared_memory_set_attending(true);
}

/* Before waiting for all of these. A receiver may leave copying to this rank only if it stays to the end. */
static inline void attend(int count, const MPI_Request *handles, enum attempt attempt)
{
    if (unlikely(main_channel.readable_rendezvous) && attempt == ATTEMPT_WAIT)
        attend_rendezvous(count, handles);
}

static void set_flag(int *flag, bool value)
{
    if (flag)
        *flag = value;
}

static struct request *first_active(void *subject)
{
    const struct request_search *search = subject;
    for (int i = 0; i < search->count; i++) {
        struct request *request = find(search->handles[i]);
        if (request && request->phase == REQUEST_ACTIVE)
            return request;
    }
    return NULL;
}

static bool all_are_over(void *subject)
{
    struct request_search *search = subject;
    for (; search->at < search->count; search->at++) {
        const struct request *request = find(search->handles[search->at]);
        if (request && request->phase == REQUEST_ACTIVE)
            return false;
    }
    return true;
}

static struct condition one_request, all_of_array = {.holds = all_are_over, .awaited = first_active};

static COLD int complete_one_after_death(struct request *request, MPI_Request *handle, int *flag, MPI_Status *status,
                                         enum attempt attempt)
{
    bool is_settled = stall_settle(1, handle, attempt == ATTEMPT_WAIT, false);
    set_flag(flag, request->phase == REQUEST_COMPLETE);
    if (request->phase == REQUEST_COMPLETE)
        return conclude(request, handle, status, attempt);
    return is_settled ? stall_report(request) : MPI_SUCCESS;
}

int complete_one(MPI_Request *handle, int *flag, MPI_Status *status, enum attempt attempt)
{
    struct request *request = find_active(*handle);
    if (unlikely(!request)) {
        set_flag(flag, true);
        status_set_empty(status);
        return check_handles(1, handle);
    }
    attend(1, handle, attempt);
    if (request->phase != REQUEST_COMPLETE) {
        if (!reach(&one_request, request, attempt)) {
            set_flag(flag, false);
            return MPI_SUCCESS;
        }
        if (unlikely(request->phase == REQUEST_ACTIVE))
            return complete_one_after_death(request, handle, flag, status, attempt);
    }
    set_flag(flag, true);
    return conclude(request, handle, status, attempt);
}

int look_at_request(MPI_Request handle, int *flag, MPI_Status *status)
{
    return complete_one(&handle, flag, status, ATTEMPT_LOOK);
}

/* Leaves `at` on the first complete request, or at MPI_UNDEFINED if none is active. */
static inline bool any_is_over(void *subject)
{
    struct request_search *search = subject;
    if (search->completions == main_channel.completions)
        return false;
    bool any_active = false;
    for (search->at = 0; search->at < search->count; search->at++) {
        const struct request *request = find_active(search->handles[search->at]);
        if (request && request->phase == REQUEST_COMPLETE)
            return true;
        any_active |= request != NULL;
    }
    search->at = MPI_UNDEFINED;
    if (any_active)
        search->completions = main_channel.completions;
    return !any_active;
}

static bool all_are_hopeless(void *subject)
{
    const struct request_search *search = subject;
    for (int i = 0; i < search->count; i++) {
        struct request *request = find_active(search->handles[i]);
        if (request && !loss_is_hopeless(request))
            return false;
    }
    return true;
}

static channel_set channels_of_array(void *subject)
{
    const struct request_search *search = subject;
    channel_set set = 0;
    for (int i = 0; i < search->count; i++) {
        const struct request *request = find(search->handles[i]);
        set |= request ? channel_set_of(request->comm) : 0;
    }
    return set;
}

static struct condition any_of_array = {
    .holds = any_is_over, .awaited = first_active, .is_hopeless = all_are_hopeless, .channels = channels_of_array};

static bool any_is_over_or_stalled(void *subject)
{
    struct request_search *search = subject;
    if (any_is_over(search))
        return true;
    for (int i = 0; i < search->count; i++) {
        const struct request *request = find_active(search->handles[i]);
        if (request && loss_of_stalled(request)) {
            search->at = i;
            return true;
        }
    }
    return false;
}

static bool is_diverted(void *unused UNUSED)
{
    return true;
}

/* From the first death on, waits look for stalled requests: two of them hold at once, and their callers turn to
 * stall.h. Until then that costs no test. */
static void divert_waits(void)
{
    if (!settings.fault_tolerance || !loss_has_happened())
        return;
    one_request.holds = all_of_array.holds = is_diverted;
    any_of_array.holds = any_is_over_or_stalled;
}

__attribute__((constructor)) static void define_conditions(void)
{
    static struct loss_listener listener = {.on_news = divert_waits};
    one_request = request_is_over;
    loss_listen(&listener);
}

/* The array in which a test has last found active requests and no complete one. It stays so until some request
 * completes or is freed, so a program that polls pays for one comparison (row "test of 16 requests, in vain"). */
static struct {
    uint64_t completions;
    int count;
    MPI_Request handles[128];
} polled;

void completion_forget_polled(void)
{
    polled.count = 0;
}

/* Checks the handles, and in the same pass finds out whether any_is_over has to look. */
static int begin_search(struct request_search *search, int count, const MPI_Request *handles, enum attempt attempt)
{
    size_t bytes = (size_t)count * sizeof(MPI_Request);
    *search = (struct request_search){handles, count, MPI_UNDEFINED, main_channel.completions};
    if (polled.completions == search->completions && count && count == polled.count &&
        memcmp(handles, polled.handles, bytes) == 0)
        return MPI_SUCCESS;
    unsigned phases = 0;
    for (int i = 0; i < count; i++) {
        const struct request *request = find(handles[i]);
        if (likely(request))
            phases |= 1U << request->phase;
        else if (handles[i] != MPI_REQUEST_NULL)
            return bad_request(handles, count, i);
    }
    if ((phases & ~(1U << REQUEST_INACTIVE)) != 1U << REQUEST_ACTIVE) {
        search->completions--;
    } else if (attempt != ATTEMPT_WAIT && bytes <= sizeof polled.handles) {
        polled.completions = search->completions;
        polled.count = count;
        memcpy(polled.handles, handles, bytes);
    }
    return MPI_SUCCESS;
}

/* Its message may have come by now. */
static COLD int complete_stalled(struct request *request, const MPI_Request *handle, int *flag, MPI_Status *status,
                                 enum attempt attempt)
{
    progress_poll();
    set_flag(flag, request->phase == REQUEST_COMPLETE);
    return request->phase == REQUEST_COMPLETE ? conclude(request, handle, status, attempt) : stall_report(request);
}

int complete_any(int count, const MPI_Request *handles, int *index, int *flag, MPI_Status *status, enum attempt attempt)
{
    struct request_search search;
    int error = begin_search(&search, count, handles, attempt);
    if (error)
        return error;
    bool over = reach(&any_of_array, &search, attempt);
    set_flag(flag, over);
    *index = search.at;
    if (over && search.at == MPI_UNDEFINED)
        status_set_empty(status);
    if (search.at == MPI_UNDEFINED)
        return MPI_SUCCESS;
    struct request *request = find(handles[search.at]);
    if (unlikely(request->phase == REQUEST_ACTIVE))
        return complete_stalled(request, &handles[search.at], flag, status, attempt);
    return conclude(request, &handles[search.at], status, attempt);
}

static COLD void note_failure(struct failures *failures, int index, int error)
{
    struct object *owner = error_take_blame();
    failures->has_death = error == MPIX_ERR_PROC_FAILED || (failures->first >= 0 && failures->has_death);
    if (failures->first < 0) {
        failures->first = index;
        failures->error = error;
        failures->owner = owner;
        snprintf(failures->explanation, sizeof failures->explanation, "%s", error_explanation());
    } else if (owner) {
        object_release(owner);
    }
}

/* The standard sets MPI_ERROR only after a failure, but MPICH and Open MPI always do, and programs read it. */
static inline void conclude_among(struct failures *failures, struct request *request, const MPI_Request *handles,
                                  int index, MPI_Status *status, enum attempt attempt)
{
    int error = conclude(request, &handles[index], status, attempt);
    if (status)
        status->MPI_ERROR = error;
    if (unlikely(error))
        note_failure(failures, index, error);
}

/* For a request that stays active. */
static COLD void leave_among(struct failures *failures, const struct request *request, int index, MPI_Status *status)
{
    int error = loss_of_stalled(request) ? stall_report(request) : MPI_ERR_PENDING;
    if (status)
        status->MPI_ERROR = error;
    if (error != MPI_ERR_PENDING)
        note_failure(failures, index, error);
}

static inline int report(const struct failures *failures)
{
    if (likely(failures->first < 0))
        return MPI_SUCCESS;
    error_blame(failures->owner);
    if (failures->owner)
        object_release(failures->owner);
    return fail_in_status(failures->first, failures->error, failures->explanation);
}

/* Takes over at the request `first`. */
static COLD int complete_all_after_death(struct failures *failures, int first, int count, const MPI_Request *handles,
                                         int *flag, MPI_Status *statuses, enum attempt attempt)
{
    bool is_settled = stall_settle(count - first, handles + first, attempt == ATTEMPT_WAIT,
                                   failures->first >= 0 && failures->has_death);
    set_flag(flag, is_settled);
    for (int i = first; is_settled && i < count; i++) {
        struct request *request = find_active(handles[i]);
        MPI_Status *status = statuses ? &statuses[i] : NULL;
        if (!request) {
            status_set_empty(status);
        } else if (request->phase == REQUEST_COMPLETE) {
            conclude_among(failures, request, handles, i, status, attempt);
        } else {
            set_flag(flag, false);
            leave_among(failures, request, i, status);
        }
    }
    return report(failures);
}

int complete_all(int count, const MPI_Request *handles, int *flag, MPI_Status *statuses, enum attempt attempt)
{
    int error = check_handles(count, handles);
    if (error)
        return error;
    attend(count, handles, attempt);
    bool over = attempt == ATTEMPT_WAIT || progress_try(&all_of_array, &(struct request_search){handles, count, 0, 0});
    set_flag(flag, over);
    if (!over)
        return MPI_SUCCESS;

    struct failures failures;
    failures.first = -1;
    if (attempt != ATTEMPT_WAIT && unlikely(all_of_array.holds == is_diverted))
        return complete_all_after_death(&failures, 0, count, handles, flag, statuses, attempt);
    for (int i = 0; i < count; i++) {
        struct request *request = find_active(handles[i]);
        MPI_Status *status = statuses ? &statuses[i] : NULL;
        if (!request) {
            status_set_empty(status);
            continue;
        }
        if (request->phase == REQUEST_ACTIVE && !request_ends_at_once(request)) {
            progress_wait_for(&one_request, request);
            if (unlikely(request->phase == REQUEST_ACTIVE))
                return complete_all_after_death(&failures, i, count, handles, flag, statuses, attempt);
        }
        conclude_among(&failures, request, handles, i, status, attempt);
    }
    return report(&failures);
}

int complete_some(int count, const MPI_Request *handles, int *completed, int *indices, MPI_Status *statuses,
                  enum attempt attempt)
{
    struct request_search search;
    int error = begin_search(&search, count, handles, attempt);
    if (error)
        return error;
    /* Each call costs a pass over the array, so it takes all that has arrived. */
    progress_poll();
    bool over = reach(&any_of_array, &search, attempt);
    *completed = over && search.at == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
    if (search.at == MPI_UNDEFINED)
        return MPI_SUCCESS;

    struct failures failures;
    failures.first = -1;
    for (int i = search.at; i < count; i++) {
        struct request *request = find(handles[i]);
        if (!request || (request->phase != REQUEST_COMPLETE && (i != search.at || request->phase != REQUEST_ACTIVE)))
            continue;
        int slot = (*completed)++;
        indices[slot] = i;
        if (unlikely(request->phase == REQUEST_ACTIVE))
            leave_among(&failures, request, i, statuses ? &statuses[slot] : NULL);
        else
            conclude_among(&failures, request, handles, i, statuses ? &statuses[slot] : NULL, attempt);
    }
    return report(&failures);
}
