/* The wire form of a finding, and the lines of its calls. */
#include "job/finding_wire.h"

#include "base/memory.h"
#include "base/source_line.h"
#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static struct known_place {
    char *file, *text;
    uint64_t offset;
} * places;
static int place_count;

void pass_sent_finding(struct serial *serial, void *object)
{
    struct sent_finding *finding = object;
    pass_int(serial, &finding->kind, 0, FINDING_KINDS - 1);
    pass_flag(serial, &finding->is_strict);
    pass_uint64(serial, &finding->format_hash);
    pass_text(serial, &finding->sentence);
    pass_int(serial, &finding->call_count, 0, FINDING_CALLS_MAX);
    for (struct sent_call *call = finding->calls; call < finding->calls + finding->call_count; call++) {
        pass_text(serial, &call->name);
        pass_int(serial, &call->rank, -1, INT_MAX);
        pass_text(serial, &call->file);
        pass_int64(serial, &call->file_size);
        pass_uint64(serial, &call->file_digest);
        pass_uint64(serial, &call->offset);
        pass_text(serial, &call->place);
    }
}

static struct known_place *place_of(const struct sent_call *call)
{
    for (int i = 0; i < place_count; i++)
        if (places[i].offset == call->offset && strcmp(places[i].file, call->file) == 0)
            return &places[i];
    return NULL;
}

/* Of inlined functions, the innermost comes first. That may be one of mpi.h. */
static void word_place(void *first, int index, const char *function, const char *line)
{
    struct known_place *place = (struct known_place *)first + index;
    if (place->text && !text_after(place->text, " at mpi.h:"))
        return;
    free(place->text);
    place->text = line ? format_text(" at %s", line)
                       : format_text("%s%.160s at %s+0x%" PRIx64, function ? " in " : "", function ? function : "",
                                     basename(place->file), place->offset);
}

static void learn_places_in(const struct sent_call *leader, const struct sent_finding *findings, int count)
{
    int first = place_count;
    uint64_t *offsets = allocate((size_t)count * FINDING_CALLS_MAX, sizeof *offsets);
    for (const struct sent_finding *finding = findings; finding < findings + count; finding++)
        for (const struct sent_call *call = finding->calls; call < finding->calls + finding->call_count; call++)
            if (strcmp(call->file, leader->file) == 0 && !place_of(call)) {
                offsets[place_count - first] = call->offset;
                places = reallocate(places, (size_t)place_count + 1, sizeof *places);
                places[place_count++] = (struct known_place){duplicate_text(call->file), NULL, call->offset};
            }
    struct stat file; /* A rank in a container may see another file at that path. */
    bool is_same = stat(leader->file, &file) == 0 && file.st_size == leader->file_size;
    source_lines_find(is_same ? leader->file : "", offsets, place_count - first, word_place, places + first);
    free(offsets);
}

void findings_resolve(struct sent_finding *findings, int count)
{
    for (struct sent_finding *finding = findings; finding < findings + count; finding++)
        for (struct sent_call *call = finding->calls; call < finding->calls + finding->call_count; call++) {
            if (*call->file && !place_of(call))
                learn_places_in(call, findings, count);
            call->place = *call->file ? place_of(call)->text : "";
        }
    source_lines_renew_time();
}
