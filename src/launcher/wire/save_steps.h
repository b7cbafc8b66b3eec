/* What the root and the agents say in a checkpoint. A CONTROL_SAVE_ORDER goes to all hosts; its value is a step, its
 * rank the number named below, and its bytes the generation's path, if there is one. Each host answers a step with one
 * final CONTROL_SAVE_NEWS, and until then tells what it waits for. The root awaits all before it takes the next. */
#pragma once

#include "base/serial.h"
#include "job/checkpoint_steps.h"

enum save_step {
    SAVE_CHECK,   /* whether all ranks can be asked now; number: whether they are to be imaged */
    SAVE_PREPARE, /* make the ranks' folders */
    SAVE_HOLD,    /* ask the ranks; number: the milliseconds that they have to vote */
    SAVE_ADVANCE, /* let them run to their next barrier, or until they park or resume; number: the outcome */
    SAVE_IMAGE,   /* number: the seconds after which a dump that writes nothing is killed */
    SAVE_NOTE,    /* record the ranks' files, while all are still stopped */
    SAVE_RELEASE, /* as SAVE_ADVANCE, for parked ranks */
    SAVE_SEAL,

    /* These are not answered. */
    SAVE_CALL_OFF, /* ranks that have not parked are to let go, and dumps that stand still are killed soon */
    SAVE_KILL,

    /* The root's own. */
    SAVE_BEGIN,
    SAVE_PAUSE,
    SAVE_COMMIT,
    SAVE_CLOSE,
    SAVE_OVER
};

/* Where ranks have come to. The highest counts. */
enum save_stage { STAGE_RESUMED, STAGE_PARKED, STAGE_VOTED };

struct save_news {
    bool is_final;
    int pending; /* the ranks that the step still waits for */
    int vote;    /* the highest; VOTE_BROKEN if the step has failed */
    int stage;
    int round;        /* of the host's ranks */
    int64_t bytes;    /* that their images have so far */
    const char *text; /* a sentence that names rank or host: the reason for the vote, or for the wait. Or empty */
};

pass_function pass_save_news;
