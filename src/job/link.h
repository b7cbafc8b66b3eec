/* The link between a rank and its agent: an abstract Unix socket. The rank asks, and the agent answers. Each packet is
 * one control message, and may carry one descriptor. */
#pragma once

#include "base/diagnostic.h"
#include "base/serial.h"
#include "job/cards.h"
#include "job/job.h"
#include "job/wait_report.h"
#include "net/control.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Holds "NAME:RANK": the agent's socket, and the rank that this process stands for. */
#define LINK_VARIABLE "TUTTI_AGENT"
/* The PMI_PORT and PMIX_NAMESPACE of mpiexec are for other MPIs. This variable repeats the one, or the PMI_FD in its
 * place, and the other starts with this word. Any other such variables are those of a launcher inside the rank. */
#define OWN_PORT_VARIABLE "TUTTI_PMI_PORT"
#define OWN_NAMESPACE "tutti-"

enum { FRAMES_MAX = 48, FRAME_PATH_MAX = 511 };

/* One call in a crashed thread. Of calls from one place in a row, only the first is sent. */
struct stack_frame {
    int depth;
    uint64_t offset; /* in `file`, as addr2line takes it */
    int64_t file_size;
    char file[FRAME_PATH_MAX + 1];
};

/* In nanoseconds. */
struct clock_reading {
    int64_t monotonic, calendar;
    int64_t to_root; /* what to add to the first to get the root's */
};

struct clock_reading clock_reading_take(int64_t to_root);

/* Return false with errno set. A descriptor of -1 is none. A closed link is ECONNRESET, and a packet that is no control
 * message is EPROTO. */
bool link_send(int link, struct control_message packet, int descriptor);
bool link_receive(int link, struct control_buffer *buffer, int *descriptor);

/* A restored script still has its former agent in LINK_VARIABLE. So an agent also listens at a name that follows from
 * the pid namespace of restored ranks. This gives that name for a process, or for 0 the caller. False if it cannot. */
bool link_name_of_namespace(pid_t pid, char name[static sizeof(struct sockaddr_un)]);

/* The wire form of what ranks and mpiexec exchange. Each takes the struct of its name. */
pass_function pass_clock_reading, pass_job, pass_wait_report, pass_stack_frame, pass_call_profile, pass_rank_profile,
    pass_spawn_request;

/* This rank's own link, which bootstrap/mpiexec/agent.c holds. */
bool job_has_agent(void);
void job_send_stack_frame(struct stack_frame *frame); /* allocates nothing */
bool job_ask(struct control_message question, struct control_buffer *answer, int *descriptor);

/* What to add to clock_nanoseconds() to get those clocks. The root's is known only for a timeline or a web page. */
struct clock_offsets {
    int64_t to_agent, to_root;
};

struct clock_offsets job_clock_offsets(void);

/* Its part in a trace: the file of the host's rings, or -1 if there is none; and false if the agent has gone. */
int job_fetch_trace_file(void);
bool job_call_for_drain(void);

/* Its part in checkpoints. A socket of -1 says that this rank has no room for one, or for the thread. */
bool job_is_savable(void);
void job_offer_checkpoints(int socket);
void job_leave_agent(void);
bool job_is_away(void);                      /* from then until it has rejoined */
bool job_change_agent(const char *variable); /* takes a value of LINK_VARIABLE; false if it is the same */
void job_rejoin_agent(void);

/* Returns a new link and the rank that this process stands for; or -1 with errno set, to 0 if it has no launcher. */
int job_connect_to_agent(int *claimed);
