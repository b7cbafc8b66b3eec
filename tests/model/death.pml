/* A queue of src/transport/shm/ whose senders may die at every step; if THOROUGH, two in one run.
 *
 * Ranks 1 to 3 send to rank 0, whose queue is too short for them. It hears of each death at some later time. No
 * claim of a living rank may be skipped, every stamped frame must arrive, and no survivor may be left asleep. Marks,
 * stamps and the ticket are released and acquired, so store buffers are left to wake.pml. faults.sh expects each FAULT_
 * macro to be caught. */

#define RANKS 4
#define SLOTS 2
#ifdef THOROUGH
#define DEATHS 2
#else
#define DEATHS 1
#endif

/* A position counts slots, and below them cells. Rank 1's frame takes a cell. */
#define ONE_SLOT 2
#define CLAIM (me == 1 -> ONE_SLOT + 1 : ONE_SLOT)
#define NUMBER(position) ((position) / ONE_SLOT)
#define STAMP(position) stamps[NUMBER(position) % SLOTS]
#define MARK(position) ((position) + 1)
#define IS_FULL (NUMBER(ticket) - NUMBER(freed) >= SLOTS)

byte ticket, freed, stamps[SLOTS], claims[SLOTS], marks[RANKS];
bool asleep, doorbell;

byte position, unread, deaths; /* the owner's position; frames that are stamped but not read */
bool dead[RANKS], known_dead[RANKS], needs_mending;
bool has_changed; /* stands for the time limit of a sleep at a claimed slot, so that waiting for ever shows */

inline send() {
    do
    :: atomic { !IS_FULL -> seen = ticket }
#ifndef FAULT_MARK_AFTER_CLAIM
       atomic { marks[me] = MARK(seen); has_changed = true }
#endif
       if
       :: atomic { ticket == seen -> ticket = ticket + CLAIM; was_set = asleep; asleep = false }; break
       :: atomic { ticket != seen -> seen = 0 }
#ifndef FAULT_LOST_CLAIM_STAYS
          atomic { marks[me] = 0; has_changed = true }
#endif
       fi
    od;
#ifdef FAULT_MARK_AFTER_CLAIM
    marks[me] = MARK(seen);
#endif
    atomic { assert(position <= seen);
             STAMP(seen) = MARK(seen); claims[NUMBER(seen) % SLOTS] = CLAIM; unread++; has_changed = true; seen = 0 }
    atomic { doorbell = doorbell || was_set; was_set = false }
}

/* `edge` becomes the first position that a living sender names, or that has a stamp. */
inline mend() {
    atomic { edge = ticket; rank = 1 }
    do
    :: atomic { rank < RANKS ->
                if
                :: marks[rank] >= MARK(position) && marks[rank] < MARK(edge) && !known_dead[rank] ->
                    edge = marks[rank] - 1
                :: else
                fi;
                rank++ }
    :: atomic { rank == RANKS -> rank = 0; at = NUMBER(position) * ONE_SLOT }; break
    od;
#ifndef FAULT_NO_SECOND_LOOK_AT_STAMP
    do
    :: atomic { NUMBER(at) < NUMBER(edge) ->
                if
                :: STAMP(at) && NUMBER(STAMP(at) - 1) == NUMBER(at) -> edge = STAMP(at) - 1
                :: else -> at = at + ONE_SLOT
                fi }
    :: else -> break
    od;
#endif
    atomic { has_changed = has_changed || edge != position; position = edge; freed = edge; edge = 0; at = 0 }
}

active proctype owner() {
    byte edge, rank, at;
    do
    :: atomic { STAMP(position) == MARK(position) ->
                position = position + claims[NUMBER(position) % SLOTS]; freed = position; unread-- }
    :: atomic { ticket == position -> asleep = true };
end:   atomic { doorbell -> doorbell = false; asleep = false }
    :: atomic { ticket != position && STAMP(position) != MARK(position) && needs_mending && has_changed ->
                has_changed = false }
       mend()
    od
}

active [RANKS - 1] proctype sender() {
    byte me = _pid, seen;
    bool was_set;
    { send() } unless {
        atomic { dead[me] -> seen = 0; was_set = false }
        atomic { known_dead[me] = true; needs_mending = true; has_changed = true;
#ifndef FAULT_NO_RING_AT_DEATH
                 doorbell = true
#endif
        }
    }
}

active proctype killer() {
    do
    :: atomic { deaths < DEATHS && !dead[1] -> dead[1] = true; deaths++ }
    :: atomic { deaths < DEATHS && !dead[2] -> dead[2] = true; deaths++ }
    :: atomic { deaths < DEATHS && !dead[3] -> dead[3] = true; deaths++ }
    :: break
    od;
    timeout -> assert(unread == 0 && position == ticket)
}
