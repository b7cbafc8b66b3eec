/* What is needed of the binary interface of PMIx's library, which is the same from version 2 on. It is declared here,
 * so that a Tutti built anywhere can use that library. */
#pragma once

#include "base/compiler.h"

#define PMIX_LIBRARY "libpmix.so.2"
#define RANK_WILDCARD (UINT32_MAX - 1)

enum { SUCCESS = 0, NOT_SUPPORTED = -47, DONE_AT_ONCE = -157 };
enum {
    TYPE_BOOL = 1,
    TYPE_TEXT = 3,
    TYPE_UINT16 = 13,
    TYPE_UINT32 = 14,
    TYPE_DIRECTIVE = 24,
    TYPE_BYTES = 27,
    TYPE_ARRAY = 39,
    TYPE_RANK = 40
};
enum { SCOPE_GLOBAL = 3, INFO_KEY_BYTES = 512 };

struct process {
    char namespace[256];
    uint32_t rank;
};

struct pmix_array {
    uint16_t type;
    size_t count;
    void *elements;
};

struct pmix_value {
    uint16_t type;
    union {
        bool flag;
        uint16_t short_number;
        uint32_t number;
        struct {
            char *bytes;
            size_t length;
        };
        struct pmix_array *array;
        uint64_t room[3]; /* of the largest member, and its alignment */
    };
};

struct directive {
    char key[INFO_KEY_BYTES];
    uint32_t flags;
    struct pmix_value value;
};
