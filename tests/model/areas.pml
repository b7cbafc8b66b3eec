/* A member area of src/collective/shm_area.c, from its negotiation to its reuse, with a death at every step or a revoke.
 *
 * Three ranks negotiate, take two steps and release. A rank that has heard of the doom gives up wherever it would wait,
 * and may call again. Rank 0 then claims its area for another communicator. Nobody may touch it after that, a step that
 * succeeds must have read that call's data, and the area must come free. Any rank but 0 may die. faults.sh expects each
 * FAULT_ macro to be caught. */

#define RANKS 3
#define CALLS 2
#define SLOT(rank, step) (2 * (rank) + (step) % 2)
#define HAVE_WRITTEN(step) (steps[SLOT(0, step)] == step && steps[SLOT(1, step)] == step && steps[SLOT(2, step)] == step)
#ifdef FAULT_DEAD_HOLD_COUNTS
#define IS_HELD_BY(rank) holds[rank]
#else
#define IS_HELD_BY(rank) (holds[rank] && !dead[rank])
#endif

bool holds[RANKS], offered[RANKS], dead[RANKS];
bool is_withdrawn, is_reused; /* rank 0's claim */
byte steps[2 * RANKS], data[2 * RANKS];
bool is_doomed; /* a rank may act on this from now on, or not have heard yet */

inline take_step() {
    atomic { step++; data[SLOT(me, step)] = call }
    steps[SLOT(me, step)] = step;
    if
    :: atomic { HAVE_WRITTEN(step) -> assert(!is_reused) }
       assert(!is_reused && data[SLOT(0, step)] == call && data[SLOT(1, step)] == call && data[SLOT(2, step)] == call)
    :: is_doomed ->
#ifdef FAULT_STEP_TAKEN_BACK
        atomic { steps[SLOT(me, step)] = 0; step-- }
#else
        break
#endif
    fi
}

active [RANKS] proctype member() {
    byte me = _pid, step, call;
    {
        holds[me] = true;
        offered[me] = true;
        if
        :: offered[0] && offered[1] && offered[2] ->
            if
#ifndef FAULT_OFFERS_NOT_CHECKED
            :: is_withdrawn -> assert(is_doomed)
#endif
            :: else ->
                do
                :: atomic { call < CALLS -> call++ }; take_step()
                :: else -> break
                od
            fi
        :: is_doomed -> is_withdrawn = is_withdrawn || me == 0
        fi;
        atomic { holds[me] = false; step = 0; call = 0 }
    } unless { atomic { dead[me] -> step = 0; call = 0 } };
    if
    :: me == 0 -> !IS_HELD_BY(1); !IS_HELD_BY(2); atomic { is_reused = true; steps[SLOT(0, 1)] = 1; data[SLOT(0, 1)] = 0 }
    :: else
    fi
}

active proctype control_plane() {
end:
    do
    :: atomic { !dead[1] -> dead[1] = true; is_doomed = true }
    :: atomic { !dead[2] -> dead[2] = true; is_doomed = true }
    :: !is_doomed -> is_doomed = true
    :: break
    od
}
