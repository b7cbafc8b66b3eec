/* The details of a profile on the wire. */
#include "job/details.h"

#include <limits.h>

static void pass_site(struct serial *serial, void *object)
{
    struct site_detail *site = object;
    pass_int(serial, &site->site, 0, DETAIL_SITES_LIMIT - 1);
    pass_int(serial, &site->class, 0, CLASSES - 1);
    pass_int64(serial, &site->count);
    pass_int64(serial, &site->time);
    pass_int64(serial, &site->longest);
    pass_uint64(serial, &site->offset);
    pass_chars(serial, site->call, sizeof site->call);
    pass_chars(serial, site->file, sizeof site->file);
    pass_chars(serial, site->comm, sizeof site->comm);
}

static void pass_tally(struct serial *serial, void *object)
{
    struct tally *tally = object;
    pass_int(serial, &tally->kind, 0, TALLY_KINDS - 1);
    pass_int(serial, &tally->subject, 0, DETAIL_SITES_LIMIT - 1);
    pass_int(serial, &tally->index, 0, INT_MAX);
    pass_int64(serial, &tally->count);
    pass_int64(serial, &tally->amount);
}

static void pass_meeting(struct serial *serial, void *object)
{
    struct meeting *meeting = object;
    pass_uint64(serial, &meeting->key);
    pass_int64(serial, &meeting->began_at);
    pass_int64(serial, &meeting->ended_at);
    pass_int64(serial, &meeting->weight);
    pass_int(serial, &meeting->site, 0, DETAIL_SITES_LIMIT - 1);
    pass_int(serial, &meeting->members, 0, INT_MAX);
    pass_int(serial, &meeting->flags, 0, MEETING_FLAGS);
}

void pass_details(struct serial *serial, void *object)
{
    struct details *all = object;
    all->sites = pass_array(serial, all->sites, &all->site_count, 0, sizeof *all->sites, pass_site);
    all->tallies = pass_array(serial, all->tallies, &all->tally_count, 0, sizeof *all->tallies, pass_tally);
    all->meetings = pass_array(serial, all->meetings, &all->meeting_count, 0, sizeof *all->meetings, pass_meeting);
}
