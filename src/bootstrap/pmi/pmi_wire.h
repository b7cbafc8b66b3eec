/* The client's side of PMI 1.1, a protocol of one line for each request and each reply. It owns no socket. */
#pragma once

#include "base/compiler.h"

enum {
    PMI_REQUEST_LIMIT = 1024, /* Slurm takes a request from one read of this size */
    PMI_REPLY_LIMIT = 2048,   /* twice the longest value that a known launcher holds */
    PMI_STORE_NAME_LIMIT = 256,
    PMI_KEY_LIMIT = 48,   /* the launcher must allow keys of this length */
    PMI_PIECE_LIMIT = 256 /* bytes in one put; in hexadecimal, they leave a request room for the rest */
};

struct pmi {
    /* These fail with false or -1, and errno. `receive` waits for at least a byte, and returns 0 at the end. */
    bool (*send)(const char *line, size_t length);
    ptrdiff_t (*receive)(char *bytes, size_t capacity);

    int rank, size, appnum, universe_size;
    char problem[256]; /* why the latest call returned false */

    char store[PMI_STORE_NAME_LIMIT + 1];
    size_t piece_bytes;
    char reply[PMI_REPLY_LIMIT]; /* the latest line, and what has come after it */
    size_t line_bytes, filled;
};

/* On Hydra's port, this comes first, and gives the rank and the size. Otherwise the caller sets them. */
bool pmi_introduce(struct pmi *pmi, int id);
bool pmi_start(struct pmi *pmi);
bool pmi_finish(struct pmi *pmi);

/* A key is a short word. A value has any length and any bytes. */
bool pmi_put(struct pmi *pmi, const char *key, const void *bytes, size_t length);
bool pmi_barrier(struct pmi *pmi);
bool pmi_get(struct pmi *pmi, int rank, const char *key, void *bytes, size_t capacity, size_t *length);

/* It has no reply and changes nothing in `pmi`, so it may be sent while another thread waits for one. */
void pmi_abort(const struct pmi *pmi, int status);
