/* Counts the hosts that have yet to take the latest piece of standard input. */
#include "launcher/root/input.h"

#include "base/memory.h"
#include "launcher/root/console.h"

static const struct launch *launch;
static enum reader_state { NOT_READING, HAS_TAKEN, IS_TAKING } * readers; /* for each host */
static int awaited, destination;

static void read_piece(void)
{
    for (int host = 0; host < launch->host_count; host++)
        if (readers[host] == HAS_TAKEN) {
            readers[host] = IS_TAKING;
            awaited++;
        }
    if (awaited)
        console_read(destination);
}

void input_start(const struct launch *job_launch)
{
    launch = job_launch;
    if (launch->input_rank == PLAN_INPUT_NONE)
        return;
    destination = launch->input_rank == PLAN_INPUT_SEVERAL ? EVERY_HOST : map_host_of(&launch->map, launch->input_rank);
    readers = allocate_zeroed((size_t)launch->host_count, sizeof *readers);
    for (int host = 0; host < launch->host_count; host++)
        readers[host] = destination == EVERY_HOST || host == destination ? HAS_TAKEN : NOT_READING;
    read_piece();
}

void input_on_message(const struct control_message *message)
{
    if (!readers || (message->kind != CONTROL_INPUT_TAKEN && message->kind != CONTROL_LOST))
        return;
    enum reader_state *reader = &readers[message->host];
    bool was_awaited = *reader == IS_TAKING;
    if (message->kind == CONTROL_LOST)
        *reader = NOT_READING;
    else if (was_awaited)
        *reader = HAS_TAKEN;
    if (was_awaited && --awaited == 0)
        read_piece();
}
