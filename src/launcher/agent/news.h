/* With fault tolerance: passes the root's notices on to this host's ranks, and to the jobs that they have spawned. */
#pragma once

#include "net/control.h"

struct bufferevent;

/* It gets all deaths so far too. Only the root of a spawned job gets a CONTROL_CONDEMNED. */
void news_subscribe(struct bufferevent *stream, bool is_of_job);
void news_unsubscribe(const struct bufferevent *stream);

void news_publish(const struct control_message *message);
