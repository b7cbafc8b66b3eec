/* Parcels, in which the small blocks of an all-to-all travel together.
 *
 * A parcel is a run of records, in an order that both ends know. A record is a block's label and then its bytes. The
 * label is the block's size, or LABEL_DIRECT if the block is over the limit and goes straight to its receiver. So ranks
 * can pass on blocks whose sizes they were not told. */
#pragma once

#include "collective/schedule.h"

enum { LABEL_BYTES = sizeof(uint16_t), LABEL_DIRECT = UINT16_MAX };

struct parcel {
    char *bytes;
    int64_t length; /* written or read so far */
    int64_t records;
    int slot; /* of the member at the other end */
    int run;  /* see parcels_regroup */
};

struct parcels {
    struct parcel *first, *end;
};

/* One of the three hops of the blocks, as one member sees it. */
struct hop {
    struct parcels sent, received;
    int limit;
    struct receipt {
        int rank, label;
    } * receipts; /* after the last hop: what this member expects of each record */
};

/* STEP_REGROUP. Fills each parcel that `hop` sends in `run` turns, each of which takes `run` records from every parcel
 * that the hop before it received. */
void parcels_regroup(const struct hop *hop);

/* STEP_INSPECT. Reports each label that differs from its receipt. */
void parcels_inspect(const struct hop *hop, void (*report)(void *context, const struct receipt *receipt, int label),
                     void *context);
