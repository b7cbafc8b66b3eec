/* The biased lock of src/base/lock.[ch], on a machine with store buffers.
 *
 * Thread 0 has the bias, and threads 1 and 2 revoke it. Each adds to a plain counter under the lock. No two may be inside
 * at once, none may miss an earlier addition, and all must finish. Store buffers keep their order, so the model does not
 * check the release and acquire that a weaker machine needs.
 * Each FAULT_ macro removes one thing that the protocol needs; faults.sh expects each to be caught. */

#define THREADS 3
#define TURNS 3 /* of thread 0; the others take one less */

#define BIASED_INSIDE 0
#define REVOKED 1
#define HELD_BY_MUTEX 2
#define COUNTER 3
byte memory[4];
chan store_buffer[THREADS] = [3] of { byte, byte };
bool mutex;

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
    atomic { store_buffer[me] ! address, value; latest[address] = value }
}

/* A thread sees its own stores at once. */
inline load(address) {
    atomic {
        if
        :: store_buffer[me] ?? [address, _] -> loaded = latest[address]
        :: else -> loaded = memory[address]
        fi
    }
}

inline revoke_bias() {
    atomic { FENCED; memory[REVOKED] = true }
#ifndef FAULT_NO_MEMBARRIER
    empty(store_buffer[0]);
#endif
#ifndef FAULT_NO_WAIT
    !memory[BIASED_INSIDE]
#endif
}

inline acquire_mutex() {
    atomic { FENCED && !mutex -> mutex = true }
    load(REVOKED);
    if
    :: me != 0 && !loaded -> revoke_bias()
    :: me == 0 -> store(REVOKED, false) /* it has been alone for long enough */
#ifdef FAULT_ANY_THREAD_RETURNS_BIAS
    :: me != 0 && loaded -> store(REVOKED, false)
#endif
    :: me == 0 || loaded
    fi;
    store(HELD_BY_MUTEX, true)
}

inline acquire() {
    if
    :: me == 0 ->
#ifdef FAULT_LOAD_BEFORE_STORE
        load(REVOKED);
        store(BIASED_INSIDE, true);
#else
        store(BIASED_INSIDE, true);
        load(REVOKED);
#endif
        if
        :: loaded ->
#ifndef FAULT_STAY_INSIDE
            store(BIASED_INSIDE, false);
#endif
            acquire_mutex()
        :: else
        fi
    :: else -> acquire_mutex()
    fi
}

inline release() {
    load(HELD_BY_MUTEX);
    if
    :: loaded ->
#ifndef FAULT_STAY_HELD
        store(HELD_BY_MUTEX, false);
#endif
        atomic { FENCED; mutex = false }
    :: else -> store(BIASED_INSIDE, false)
    fi
}

active [THREADS] proctype thread() {
    byte me = _pid - THREADS, turn, loaded, latest[4];
    for (turn : 1 .. TURNS - (me != 0)) {
        acquire();
        atomic { inside++; assert(inside == 1) }
        load(COUNTER);
        atomic { assert(loaded == additions); additions++ }
        store(COUNTER, loaded + 1);
        inside--;
        release()
    }
}
