/* The sleep and wake-up protocol of src/transport/shm/shm.[ch], on a machine with store buffers.
 *
 * Ranks 1 and 2 send to rank 0, whose queue is too short for them, so both they and it have to sleep. Ranks 0 and 1
 * then take a step of an shm collective, in which only a rank that sees all sync slots wakes the other. Rank 2 is
 * in no step, but watches for rank 1's. A lost wake-up leaves a rank blocked on its doorbell, which is an invalid
 * end state. Each FAULT_ macro removes one thing that the protocol needs; faults.sh expects each to be caught. */

#define RANKS 3
#define SLOTS 2
#define MESSAGES 3 /* two from rank 1, one from rank 2 */

/* What plain stores write: the stamps of rank 0's queue, then a sync slot for each of two ranks. */
#define STAMP(position) ((position) % SLOTS)
#define SYNC_SLOT(rank) (SLOTS + (rank))
byte memory[SLOTS + 2];
chan store_buffer[RANKS] = [2] of { byte, byte };

/* What only atomic operations write. Each waits until its rank's store buffer is empty. */
byte ticket, freed, sleepers;
bool asleep[RANKS], freed_wake_bit, waits_for_room[RANKS];
bool doorbell[RANKS], watch;

#define FENCED empty(store_buffer[me])

active [RANKS] proctype drain() {
    byte address, value;
end:
    do
    :: atomic { store_buffer[_pid] ? address, value; memory[address] = value; address = 0; value = 0 }
    od
}

inline wake(rank) {
    if
    :: asleep[rank] ->
        atomic { FENCED; was_set = asleep[rank]; asleep[rank] = false }
        if
        :: was_set -> atomic { doorbell[rank] = true; was_set = false }
        :: else
        fi
    :: else
    fi
}

inline announce_sleep() {
    atomic { FENCED; sleepers++ }
    atomic { asleep[me] = true; may_block = (me != 0 || ticket == position) }
#ifdef FAULT_IGNORE_CLAIMS
    may_block = true
#endif
}

inline block_and_end_sleep() {
    if
    :: may_block -> atomic { doorbell[me] -> doorbell[me] = false; may_block = false }
    :: else
    fi;
    asleep[me] = false;
    sleepers--
}

inline send() {
    do
    :: atomic { FENCED && ticket - known_freed < SLOTS ->
                claimed = ticket; ticket++; was_set = asleep[0]; asleep[0] = false }
       break
    :: ticket - known_freed >= SLOTS ->
        if
        :: freed != known_freed -> known_freed = freed
        :: else ->
            announce_sleep();
            waits_for_room[me] = true;
            atomic { freed_wake_bit = true;
#ifndef FAULT_NO_SECOND_LOOK_AT_ROOM
                     may_block = (freed == known_freed)
#endif
            }
            block_and_end_sleep()
        fi
    od;
    store_buffer[me] ! STAMP(claimed), claimed + 1;
    if /* The doorbell may ring before the stamp is out. */
    :: was_set -> atomic { doorbell[0] = true; was_set = false }
    :: else
    fi
}

inline wake_for_room(rank) {
    if
    :: atomic { waits_for_room[rank] -> waits_for_room[rank] = false }; wake(rank)
    :: else
    fi
}

inline receive() {
    do
    :: memory[STAMP(position)] == position + 1 -> break
    :: else -> assert(memory[STAMP(position)] <= position + 1); announce_sleep(); block_and_end_sleep()
    od;
    position++;
    atomic { FENCED; freed = position; was_set = freed_wake_bit; freed_wake_bit = false }
    if
    :: was_set -> was_set = false; wake_for_room(1); wake_for_room(2)
    :: else
    fi
}

inline take_step(other) {
    store_buffer[me] ! SYNC_SLOT(me), 1;
#ifndef FAULT_NO_FENCE
    FENCED;
#endif
    if
    :: sleepers > 0 && memory[SYNC_SLOT(other)] -> wake(other)
    :: else
    fi;
    if
    :: me == 1 && sleepers > 0 && watch -> watch = false; wake(2)
    :: else
    fi;
    do
    :: memory[SYNC_SLOT(other)] -> break
    :: else ->
        announce_sleep();
#ifndef FAULT_NO_SECOND_LOOK_AT_SLOTS
        may_block = may_block && !memory[SYNC_SLOT(other)];
#endif
        block_and_end_sleep()
    od
}

inline watch_for_step() {
    do
    :: memory[SYNC_SLOT(1)] -> break
    :: else ->
        announce_sleep();
        watch = true;
        may_block = !memory[SYNC_SLOT(1)];
        block_and_end_sleep()
    od
}

active [RANKS] proctype process() {
    byte me = _pid - RANKS, position, known_freed, claimed;
    bool was_set, may_block;
    if
    :: me == 0 ->
        do
        :: position < MESSAGES -> receive()
        :: else -> break
        od;
        take_step(1)
    :: me == 1 -> send(); send(); take_step(0)
    :: me == 2 -> send(); watch_for_step()
    fi
}
