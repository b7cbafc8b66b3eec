/* The standard's error classes, and the classes and codes that a program adds. */
#include "object/error_code.h"

#include "base/memory.h"
#include "object/error.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define NAMED(constant) constant, #constant

/* A class's place here is its number on the wire. */
static const struct {
    int value;
    const char *name, *meaning;
} classes[] = {
    {NAMED(MPI_SUCCESS), "no error"},
    {NAMED(MPI_ERR_BUFFER), "invalid buffer"},
    {NAMED(MPI_ERR_COUNT), "invalid count"},
    {NAMED(MPI_ERR_TYPE), "invalid datatype"},
    {NAMED(MPI_ERR_TAG), "invalid tag"},
    {NAMED(MPI_ERR_COMM), "invalid communicator"},
    {NAMED(MPI_ERR_RANK), "invalid rank"},
    {NAMED(MPI_ERR_REQUEST), "invalid request"},
    {NAMED(MPI_ERR_ROOT), "invalid root"},
    {NAMED(MPI_ERR_GROUP), "invalid group"},
    {NAMED(MPI_ERR_OP), "invalid reduction operation"},
    {NAMED(MPI_ERR_TOPOLOGY), "invalid topology"},
    {NAMED(MPI_ERR_DIMS), "invalid dimensions"},
    {NAMED(MPI_ERR_ARG), "invalid argument"},
    {NAMED(MPI_ERR_UNKNOWN), "unknown error"},
    {NAMED(MPI_ERR_TRUNCATE), "message truncated"},
    {NAMED(MPI_ERR_OTHER), "error of no other class"},
    {NAMED(MPI_ERR_INTERN), "internal error"},
    {NAMED(MPI_ERR_PENDING), "the request is still pending"},
    {NAMED(MPI_ERR_IN_STATUS), "the error codes are in the statuses"},
    {NAMED(MPI_ERR_ACCESS), "permission denied"},
    {NAMED(MPI_ERR_AMODE), "invalid access mode"},
    {NAMED(MPI_ERR_ASSERT), "invalid assertion"},
    {NAMED(MPI_ERR_BAD_FILE), "invalid file name"},
    {NAMED(MPI_ERR_BASE), "invalid base address"},
    {NAMED(MPI_ERR_CONVERSION), "a data conversion function failed"},
    {NAMED(MPI_ERR_DISP), "invalid displacement"},
    {NAMED(MPI_ERR_DUP_DATAREP), "the data representation is already registered"},
    {NAMED(MPI_ERR_FILE_EXISTS), "the file exists"},
    {NAMED(MPI_ERR_FILE_IN_USE), "the file is in use"},
    {NAMED(MPI_ERR_FILE), "invalid file"},
    {NAMED(MPI_ERR_INFO_KEY), "invalid info key"},
    {NAMED(MPI_ERR_INFO_NOKEY), "no such info key"},
    {NAMED(MPI_ERR_INFO_VALUE), "invalid info value"},
    {NAMED(MPI_ERR_INFO), "invalid info object"},
    {NAMED(MPI_ERR_IO), "input or output failed"},
    {NAMED(MPI_ERR_KEYVAL), "invalid attribute key"},
    {NAMED(MPI_ERR_LOCKTYPE), "invalid lock type"},
    {NAMED(MPI_ERR_NAME), "no such service name"},
    {NAMED(MPI_ERR_NO_MEM), "out of memory"},
    {NAMED(MPI_ERR_NOT_SAME), "the ranks disagree on a collective call"},
    {NAMED(MPI_ERR_NO_SPACE), "no space left"},
    {NAMED(MPI_ERR_NO_SUCH_FILE), "no such file"},
    {NAMED(MPI_ERR_PORT), "invalid port name"},
    {NAMED(MPI_ERR_QUOTA), "quota exceeded"},
    {NAMED(MPI_ERR_READ_ONLY), "the file is read-only"},
    {NAMED(MPI_ERR_RMA_ATTACH), "the memory cannot be attached"},
    {NAMED(MPI_ERR_RMA_CONFLICT), "conflicting accesses to a window"},
    {NAMED(MPI_ERR_RMA_RANGE), "access outside the window"},
    {NAMED(MPI_ERR_RMA_SHARED), "the memory cannot be shared"},
    {NAMED(MPI_ERR_RMA_SYNC), "wrong synchronization of a window"},
    {NAMED(MPI_ERR_SERVICE), "invalid service name"},
    {NAMED(MPI_ERR_SIZE), "invalid size"},
    {NAMED(MPI_ERR_SPAWN), "processes could not be started"},
    {NAMED(MPI_ERR_UNSUPPORTED_DATAREP), "unsupported data representation"},
    {NAMED(MPI_ERR_UNSUPPORTED_OPERATION), "unsupported operation"},
    {NAMED(MPI_ERR_WIN), "invalid window"},
    {NAMED(MPI_ERR_RMA_FLAVOR), "wrong flavor of window"},
    {NAMED(MPI_ERR_PROC_ABORTED), "a peer has aborted"},
    {NAMED(MPI_ERR_VALUE_TOO_LARGE), "the value is too large to store"},
    {NAMED(MPI_ERR_SESSION), "invalid session"},
    {NAMED(MPI_ERR_ERRHANDLER), "invalid error handler"},
    {NAMED(MPI_ERR_ABI), "the ABI's properties cannot be set"},
    {NAMED(MPI_T_ERR_CANNOT_INIT), "the tool interface cannot be initialized"},
    {NAMED(MPI_T_ERR_NOT_ACCESSIBLE), "not accessible now"},
    {NAMED(MPI_T_ERR_NOT_INITIALIZED), "the tool interface is not initialized"},
    {NAMED(MPI_T_ERR_NOT_SUPPORTED), "not supported"},
    {NAMED(MPI_T_ERR_MEMORY), "out of memory"},
    {NAMED(MPI_T_ERR_INVALID), "invalid use of the tool interface"},
    {NAMED(MPI_T_ERR_INVALID_INDEX), "invalid index"},
    {NAMED(MPI_T_ERR_INVALID_ITEM), "invalid item"},
    {NAMED(MPI_T_ERR_INVALID_SESSION), "invalid performance session"},
    {NAMED(MPI_T_ERR_INVALID_HANDLE), "invalid handle"},
    {NAMED(MPI_T_ERR_INVALID_NAME), "invalid name"},
    {NAMED(MPI_T_ERR_OUT_OF_HANDLES), "no handle is left"},
    {NAMED(MPI_T_ERR_OUT_OF_SESSIONS), "no performance session is left"},
    {NAMED(MPI_T_ERR_CVAR_SET_NOT_NOW), "the variable cannot be set now"},
    {NAMED(MPI_T_ERR_CVAR_SET_NEVER), "the variable can no longer be set"},
    {NAMED(MPI_T_ERR_PVAR_NO_WRITE), "the variable cannot be written or reset"},
    {NAMED(MPI_T_ERR_PVAR_NO_STARTSTOP), "the variable cannot be started or stopped"},
    {NAMED(MPI_T_ERR_PVAR_NO_ATOMIC), "the variable cannot be read and reset at once"},
    {NAMED(MPI_ERR_LASTCODE), "the last predefined error code"},
    {NAMED(MPIX_ERR_PROC_FAILED), "a process has failed"},
    {NAMED(MPIX_ERR_PROC_FAILED_PENDING), "a process that might match the request has failed"},
    {NAMED(MPIX_ERR_REVOKED), "the communicator is revoked"},
};

/* Calls that run without the library's lock can fail too, so these have a lock of their own. */
static char explanations[COUNT_OF(classes)][MPI_MAX_ERROR_STRING];
static pthread_mutex_t explanations_mutex = PTHREAD_MUTEX_INITIALIZER;

struct added_code {
    int error_class;  /* the code itself for a class; MPI_SUCCESS once it is removed */
    int members;      /* of a class, how many codes it has */
    int class_before; /* of a class, the last one when it was added */
    char *string;
};

enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1 };

static struct added_code *added;
static int added_count, added_capacity;
int error_last_class = MPI_ERR_LASTCODE;

/* The place of a standard class in `classes`, or -1. */
static int find_standard(int code)
{
    for (int i = 0; i < (int)COUNT_OF(classes); i++)
        if (classes[i].value == code)
            return i;
    return -1;
}

static struct added_code *find_added(int code)
{
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count)
        return NULL;
    struct added_code *entry = &added[code - FIRST_ADDED];
    return entry->error_class != MPI_SUCCESS ? entry : NULL;
}

static bool is_added_class(int code)
{
    const struct added_code *entry = find_added(code);
    return entry && entry->error_class == code;
}

bool error_is_known(int code)
{
    return find_standard(code) >= 0 || find_added(code);
}

int32_t error_to_wire(int error_class)
{
    int index = find_standard(error_class);
    return index < 0 ? find_standard(MPI_ERR_OTHER) : index;
}

int error_from_wire(int32_t number)
{
    return (size_t)number < COUNT_OF(classes) ? classes[number].value : MPI_ERR_UNKNOWN;
}

void error_remember(int error_class, const char *explanation)
{
    int index = find_standard(error_class);
    if (index < 0)
        return;
    pthread_mutex_lock(&explanations_mutex);
    (void)snprintf(explanations[index], sizeof explanations[index], "%s", explanation);
    pthread_mutex_unlock(&explanations_mutex);
}

void error_describe(int code, char text[static MPI_MAX_ERROR_STRING])
{
    int index = find_standard(code);
    const struct added_code *entry = find_added(code);
    if (index >= 0)
        (void)snprintf(text, MPI_MAX_ERROR_STRING, "%s (%s)", classes[index].name, classes[index].meaning);
    else if (entry && entry->string)
        (void)snprintf(text, MPI_MAX_ERROR_STRING, "error code %d (%s)", code, entry->string);
    else
        (void)snprintf(text, MPI_MAX_ERROR_STRING, "error code %d", code);
}

static int check_known(int code)
{
    return error_is_known(code) ? MPI_SUCCESS : fail(MPI_ERR_ARG, "errorcode is %d, which is no error code", code);
}

int error_class_of(int code, int *error_class)
{
    int error = check_known(code);
    if (error)
        return error;
    const struct added_code *entry = find_added(code);
    *error_class = entry ? entry->error_class : code;
    return MPI_SUCCESS;
}

static void append_explanation(int index, char *string)
{
    size_t used = strlen(string);
    pthread_mutex_lock(&explanations_mutex);
    if (explanations[index][0])
        (void)snprintf(string + used, MPI_MAX_ERROR_STRING - used, ": %s", explanations[index]);
    pthread_mutex_unlock(&explanations_mutex);
}

int error_string(int code, char *string, int *length)
{
    int error = check_known(code);
    if (error)
        return error;
    const struct added_code *entry = find_added(code);
    if (entry) {
        (void)snprintf(string, MPI_MAX_ERROR_STRING, "%s", entry->string ? entry->string : "");
    } else {
        error_describe(code, string);
        append_explanation(find_standard(code), string);
    }
    *length = (int)strlen(string);
    return MPI_SUCCESS;
}

static int add(int error_class)
{
    if (added_count == added_capacity) {
        added_capacity = 2 * added_capacity + 8;
        added = reallocate(added, (size_t)added_capacity, sizeof *added);
    }
    added[added_count] = (struct added_code){.error_class = error_class, .class_before = error_last_class};
    return FIRST_ADDED + added_count++;
}

void error_add_class(int *error_class)
{
    *error_class = error_last_class = add(FIRST_ADDED + added_count);
}

int error_add_code(int error_class, int *code)
{
    if (is_added_class(error_class))
        find_added(error_class)->members++;
    else if (error_class == MPI_SUCCESS || find_standard(error_class) < 0)
        return fail(MPI_ERR_ARG, "errorclass is %d, which is no class of errors", error_class);
    *code = add(error_class);
    return MPI_SUCCESS;
}

int error_add_string(int code, const char *string)
{
    struct added_code *entry = find_added(code);
    if (!entry)
        return fail(MPI_ERR_ARG, "errorcode is %d, which is not a code or class that the program added", code);
    if (strlen(string) >= MPI_MAX_ERROR_STRING)
        return fail(MPI_ERR_ARG, "string has %zu characters, but may have %d", strlen(string),
                    MPI_MAX_ERROR_STRING - 1);
    free(entry->string);
    entry->string = duplicate_text(string);
    return MPI_SUCCESS;
}

static int remove_added(int code)
{
    struct added_code *entry = find_added(code);
    if (entry->string)
        return fail(MPI_ERR_ARG, "%d still has a string; call MPI_Remove_error_string first", code);
    if (entry->members)
        return fail(MPI_ERR_ARG, "class %d still has %d codes; call MPI_Remove_error_code first", code, entry->members);
    if (entry->error_class != code && is_added_class(entry->error_class))
        find_added(entry->error_class)->members--;
    entry->error_class = MPI_SUCCESS;
    while (added_count > 0 && added[added_count - 1].error_class == MPI_SUCCESS)
        added_count--;
    while (error_last_class >= FIRST_ADDED && !is_added_class(error_last_class))
        error_last_class = added[error_last_class - FIRST_ADDED].class_before;
    return MPI_SUCCESS;
}

int error_remove_class(int error_class)
{
    if (!is_added_class(error_class))
        return fail(MPI_ERR_ARG, "errorclass is %d, which is not a class that the program added", error_class);
    return remove_added(error_class);
}

int error_remove_code(int code)
{
    if (!find_added(code) || is_added_class(code))
        return fail(MPI_ERR_ARG, "errorcode is %d, which is not a code that the program added", code);
    return remove_added(code);
}

int error_remove_string(int code)
{
    struct added_code *entry = find_added(code);
    if (!entry || !entry->string)
        return fail(MPI_ERR_ARG, "errorcode is %d, to which the program has added no string", code);
    free(entry->string);
    entry->string = NULL;
    return MPI_SUCCESS;
}

void error_codes_free_all(void)
{
    for (int i = 0; i < added_count; i++)
        free(added[i].string);
    free(added);
    added = NULL;
    added_count = added_capacity = 0;
}
