/* A channel's lock, src/base/channel_lock.[ch], on a machine with store buffers.
 *
 * Threads 0 and 1 enter, take the bias from each other and hand it over, whenever they like. The holder of the library's
 * lock recalls the channel and lends it again. Each adds to a plain counter. No two may be inside at once, none may miss
 * an earlier addition, and all must finish. As in lock.pml, store buffers keep their order. */

#define THREADS 2
#define TURNS 2
#define NOBODY THREADS

#define COUNTER 0
#ifdef FAULT_ONE_SEAT
#define INSIDE(thread) 1
#else
#define INSIDE(thread) (1 + thread)
#endif
byte memory[3];
chan store_buffer[THREADS] = [3] of { byte, byte };

/* These are written by instructions that fence. */
byte biased = 0;
bool is_held, is_lent = true;

/* For the assertions alone. */
byte inside, additions;

#define FENCED empty(store_buffer[me])

active [THREADS] proctype drain() {
    byte address, value;
end:
    do
    :: atomic { store_buffer[_pid] ? address, value; memory[address] = value; address = 0; value = 0 }
    od
}

inline store(address, value) {
    store_buffer[me] ! address, value
}

inline await_exit() {
    if
    :: owner != NOBODY && owner != me ->
#ifndef FAULT_NO_MEMBARRIER
        empty(store_buffer[owner]);
#endif
        atomic { !memory[INSIDE(owner)]; owner = NOBODY }
    :: else -> owner = NOBODY
    fi
}

inline work() {
    atomic { inside++; assert(inside == 1) }
    atomic {
        assert(memory[COUNTER] == additions || store_buffer[me] ?? [COUNTER, eval(additions)]);
        additions++;
        store(COUNTER, additions)
    }
    inside--
}

inline use_bias() {
    store(INSIDE(me), true);
    if
    :: biased == me ->
        work();
        if
        :: atomic { FENCED; biased = (biased == me -> 1 - me : biased) }
        :: skip
        fi
    :: else
    fi;
    store(INSIDE(me), false)
}

inline use_spin_lock() {
    atomic { FENCED && !is_held -> is_held = true }
    if
    :: is_lent ->
        atomic { owner = biased; biased = NOBODY }
        await_exit();
        if
        :: biased = me
        :: skip
        fi;
        work()
    :: else
    fi;
    atomic { FENCED; is_held = false }
}

active [THREADS] proctype thread() {
    byte me = _pid - THREADS, turn, owner = NOBODY;
    for (turn : 1 .. TURNS) {
        if
        :: biased == me -> use_bias()
        :: else -> use_spin_lock()
        fi
    }
}

active proctype library() {
    byte me = NOBODY, owner;
    is_lent = false;
    atomic { !is_held -> is_held = true }
    atomic { owner = biased; biased = NOBODY }
    is_held = false;
    await_exit();
    atomic { inside++; assert(inside == 1 && memory[COUNTER] == additions) }
    atomic { additions++; memory[COUNTER] = additions; inside-- }
    is_lent = true
}
