/* Asking the launcher about a name. */
#include "names/names.h"

#include "base/reason.h"
#include "job/link.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

bool job_has_names(void)
{
    return job.host_count > 1 && job_has_agent();
}

enum name_result job_ask_names(enum name_verb verb, const char *service, char port[static NAME_BYTES])
{
    char bytes[2 * NAME_BYTES];
    struct control_buffer answer;
    static pthread_mutex_t one_question = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_question);
    if (!job_ask(name_request(verb, service, port, bytes), &answer, NULL))
        die("cannot reach mpiexec about the name '%s': %s", service, reason_of(errno));
    pthread_mutex_unlock(&one_question);
    if (verb == NAME_LOOKUP)
        (void)snprintf(port, NAME_BYTES, "%.*s", NAME_BYTES - 1, answer.message.bytes);
    return (enum name_result)answer.message.value;
}
