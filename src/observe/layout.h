/* How much of a buffer a call uses, and on which ranks. A descriptor has one of each in a byte; 0 is no buffer. */
#pragma once

enum buffer_users {
    USED_BY_ALL = 1,
    USED_BY_ROOT,
    USED_BY_SHARERS,         /* all but those of an inter-communicator's root group */
    USED_BY_ROOT_AND_OTHERS, /* the root reads it, and the others write it */
    USED_BY_LATER_RANKS,
    USED_BY_SENDERS, /* those with such neighbours */
    USED_BY_RECEIVERS,
    USERS_MASK = 15
};

enum buffer_blocks {
    BLOCKS_ONE = 0 << 4,
    BLOCKS_PEERS = 1 << 4,
    BLOCKS_DESTINATIONS = 2 << 4,
    BLOCKS_SOURCES = 3 << 4,
    BLOCKS_PARTITIONS = 4 << 4,
    BLOCKS_SHARES = 5 << 4,    /* that of each member of the local group */
    BLOCKS_OWN_SHARE = 6 << 4, /* but in place, all of them */
};
