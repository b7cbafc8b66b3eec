/* Lists of hosts with their slots, from a host file or from -host, in Hydra's or Open MPI's syntax. */
#pragma once

#include "launcher/plan/own_names.h"

enum { HOST_NAME_LENGTH_MAX = 255 }; /* as in the DNS */

struct host {
    char *name, *user; /* no user: NULL */
    char *binding;     /* what follows binding= in a host file; or NULL */
    int port;          /* or 0 */
    int slots, max_slots;
    bool counted; /* it was given a count, or named twice */
    bool here;    /* the name is one of this host's */
    bool excluded;
    int used;  /* how many ranks it has so far */
    int index; /* in its list */
};

struct host_slots {
    int host, count;
};

/* In the order of first mention. All zeros is an empty list. */
struct hosts {
    struct host **items;
    int count;
    void *by_name;
    struct host_slots *mentions; /* what each line or entry has added */
    int mention_count;
};

/* These return NULL, or an error message that the caller frees. `pool` is what +n0 and +e refer to. */
char *hosts_read_file(struct hosts *hosts, const char *path, const struct hosts *pool);
/* From "a:2,user@b". A host that is in `pool` takes from there what the text leaves out. */
char *hosts_parse_list(struct hosts *hosts, const char *text, const struct hosts *pool);
/* The one host that `word` names, which is added if it is new. */
char *hosts_parse_one(struct hosts *hosts, char *word, const struct hosts *pool, struct host **host);
/* A plain name, as a scheduler gives it. Repeated names add up. */
char *hosts_add_slots(struct hosts *hosts, const char *name, int slots);

/* From now on, names in lists and files are spelt as in `granted`, with or without a domain. `granted` must stay valid.
 * If `strictly`, any other name but this host's is an error. */
void hosts_confine(const struct hosts *granted, bool strictly);

/* Letter case does not count, and all names of this host are one. NULL if there is none. */
struct host *hosts_find(const struct hosts *hosts, const char *name);
/* The host of the same name, or else a new copy of `model`. */
struct host *hosts_intern(struct hosts *hosts, const struct host *model);

void hosts_clear(struct hosts *hosts);
