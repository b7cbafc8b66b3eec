/* Notices, on a host that ssh has reached, that the connection to its parent is cut. */
#pragma once

#include "launcher/wire/channel.h"

/* `parent` is then lost, after about 20 s. Under another remote command this does nothing. */
void uplink_watch(struct channel *parent);
