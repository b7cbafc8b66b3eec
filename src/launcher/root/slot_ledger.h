/* Which slots the first job and all that descend from it have taken. wire/slot_route.h tells the protocol. */
#pragma once

#include "launcher/plan/plan.h"
#include "launcher/wire/slot_route.h"

/* `offer` sends a CONTROL_SLOTS_OFFERED on its way. */
void slot_ledger_open(const struct plan *first, void (*offer)(struct control_message message));
void slot_ledger_on_message(const struct control_message *message);

/* One of the first job's own ranks has ended. */
void slot_ledger_free_own(int host);
