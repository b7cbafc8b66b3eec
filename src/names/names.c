/* Asking the launcher about a name. */
#include "names/names.h"

#include "base/reason.h"
#include "job/link.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

bool job_has_names(void)
{
    return job.host_count > 1 && job_has_agent();
}

bool job_ask_names(enum name_verb verb, const char *service, char *port)
{
    struct link_packet packet = {.kind = LINK_NAME, .value = verb};
    snprintf(packet.text, sizeof packet.text, "%s", service);
    snprintf(packet.port, sizeof packet.port, "%s", verb == NAME_PUBLISH ? port : "");
    static pthread_mutex_t one_question = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_question);
    if (!job_ask(&packet))
        die("cannot reach mpiexec about the name '%s': %s", service, reason_of(errno));
    pthread_mutex_unlock(&one_question);
    if (verb == NAME_LOOKUP)
        memcpy(port, packet.port, sizeof packet.port);
    return packet.value;
}
