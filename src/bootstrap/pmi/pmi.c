/* The clients for PMI 1.1: on a socket that the process inherits, or on Hydra's TCP port. */
#include "base/clock.h"
#include "base/diagnostic.h"
#include "base/reason.h"
#include "base/settings.h"
#include "base/text.h"
#include "bootstrap/pmi/pmi_client.h"
#include "bootstrap/pmi/pmi_wire.h"
#include "job/job.h"
#include "job/map.h"
#include "net/control_socket.h"
#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int connection = -1;

static bool send_line(const char *text, size_t length)
{
    return TEMP_FAILURE_RETRY(send(connection, text, length, MSG_NOSIGNAL)) == (ssize_t)length;
}

static ptrdiff_t receive_bytes(char *bytes, size_t capacity)
{
    if (settings.stall_time && !socket_await(connection, POLLIN, clock_nanoseconds() + settings.stall_time * SECOND))
        pmi_report_stall();
    socket_await(connection, POLLIN, INT64_MAX);
    return TEMP_FAILURE_RETRY(recv(connection, bytes, capacity, 0));
}

static struct pmi pmi = {.send = send_line, .receive = receive_bytes};

static bool read_variable(const char *name, int least, int most, int *number)
{
    int64_t value;
    if (text_to_integer(getenv(name), least, most, &value)) {
        *number = (int)value;
        return true;
    }
    (void)snprintf(pmi.problem, sizeof pmi.problem, "%s is '%.40s', but must be a number from %d to %d", name,
                   getenv(name), least, most);
    return false;
}

static const char *start(void)
{
    static char problem[2 * sizeof pmi.problem];
    if (!pmi_start(&pmi)) {
        (void)snprintf(problem, sizeof problem, "%s. PMI " PMI_SERVES_ONE, pmi.problem);
        return problem;
    }
    fcntl(connection, F_SETFD, FD_CLOEXEC);
    job.rank = pmi.rank;
    job.size = pmi.size;
    job.appnum = pmi.appnum;
    job.universe_size = pmi.universe_size;
    return NULL;
}

static const char *open_descriptor(void)
{
    if (!read_variable("PMI_FD", 0, INT_MAX, &connection) || !read_variable("PMI_SIZE", 1, RANKS_MAX, &pmi.size) ||
        !read_variable("PMI_RANK", 0, pmi.size - 1, &pmi.rank))
        return pmi.problem;
    if (getsockname(connection, &(struct sockaddr){0}, &(socklen_t){sizeof(struct sockaddr)}) != 0)
        return "that descriptor is no socket, so what stands between the launcher and the program has closed it; pass "
               "it on, or use srun --mpi=pmix";
    return start();
}

static const char *open_port(void)
{
    char host[sizeof job.host];
    int id;
    (void)snprintf(host, sizeof host, "%s", getenv("PMI_PORT"));
    char *colon = strrchr(host, ':');
    if (!colon)
        return "the port is not of the form HOST:NUMBER";
    *colon = '\0';
    if (!read_variable("PMI_ID", 0, INT_MAX, &id))
        return pmi.problem;
    connection = control_dial(host, colon + 1, NULL).socket;
    if (connection < 0)
        return reason_of(errno);
    return pmi_introduce(&pmi, id) ? start() : pmi.problem;
}

static void finish(void)
{
    pmi_finish(&pmi); /* If the launcher has gone, nobody is left to mind. */
    close(connection);
}

static void die_unless(bool done)
{
    if (!done)
        die("cannot exchange addresses through PMI: %s", pmi.problem);
}

static void put(const char *key, const void *bytes, size_t length)
{
    die_unless(pmi_put(&pmi, key, bytes, length));
}

static void fence(void)
{
    die_unless(pmi_barrier(&pmi));
}

static size_t get(int rank, const char *key, void *bytes, size_t capacity)
{
    size_t length = 0;
    die_unless(pmi_get(&pmi, rank, key, bytes, capacity, &length));
    return length;
}

static void abort_all(int status)
{
    pmi_abort(&pmi, status);
}

const struct pmi_client pmi_port_client = {{"PMI_PORT", "PMI_ID"}, open_port, finish, put, fence, get, abort_all};
const struct pmi_client pmi_descriptor_client = {
    {"PMI_FD", "PMI_RANK", "PMI_SIZE"}, open_descriptor, finish, put, fence, get, abort_all};
