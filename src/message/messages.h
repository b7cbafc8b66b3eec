/* The life of the message layer. */
#pragma once

#include "job/checkpoint.h"
#include "transport/fabric/fabric.h"

/* Start and stop the transports. In between, the job may have any number of sessions. */
void messages_start(void);
void messages_stop(void);

/* Waits until all that this process has sent, buffered and freed sends included, is out of its hands. */
void messages_drain(void);

/* After the last session: drains, tells the peers, and waits until nothing is lost however the process ends. */
void messages_take_leave(void);

/* After that: waits for the copies of transfers that the program has left unfinished, and frees their pieces. */
void messages_end_gpu_copies(void);

/* For a rank that wants the fabric. Waits for the job's verdict on using it, and puts that into effect. */
void vote_on_fabric(const struct fabric_opening *opening);

/* The steps of a checkpoint (job/checkpoint.h), in their order. If the second fails, it does so on all ranks, and the
 * job goes on. Otherwise no frame is under way, and sends only queue until messages_resume has returned. */
enum readiness messages_readiness(void);
bool messages_quiesce(void);
void messages_suspend(void);
void messages_resume(void);
void messages_release(void);
