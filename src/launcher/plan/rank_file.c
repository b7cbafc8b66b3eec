/* Open MPI's rank files, whose lines read: rank N=HOST slot=CORES */
#include "launcher/plan/rank_file.h"

#include "base/lines.h"
#include "base/memory.h"
#include "base/text.h"
#include "launcher/plan/core_list.h"
#include "launcher/plan/plan.h"

#include <string.h>

struct rank_file_reader {
    struct rank_file *file;
    const struct hosts *pool;
    int room;
};

static struct rank_place *place_of(struct rank_file_reader *reader, int rank)
{
    struct rank_file *file = reader->file;
    if (rank >= reader->room) {
        reader->room = 2 * rank + 1;
        file->places = reallocate(file->places, (size_t)reader->room, sizeof *file->places);
    }
    while (file->count <= rank)
        file->places[file->count++] = (struct rank_place){0};
    return &file->places[rank];
}

static char *take_line(char *line, void *context)
{
    struct rank_file_reader *reader = context;
    enum { KEYWORD, RANK, HOST, SLOT_KEYWORD, CORES, EXCESS, WORDS };
    char *words[WORDS];
    line[strcspn(line, "#")] = '\0';
    for (int i = 0; i < WORDS; i++)
        words[i] = lines_next_word(&line, " \t=");
    if (!words[KEYWORD])
        return NULL;
    if (!text_is_among(words[KEYWORD], "rank") || !words[HOST] || words[EXCESS] ||
        (words[SLOT_KEYWORD] && (!text_is_among(words[SLOT_KEYWORD], "slot slots") || !words[CORES])))
        return duplicate_text("the form is: rank N=HOST slot=CORES");
    int64_t rank;
    if (!text_to_integer(words[RANK], 0, RANKS_MAX - 1, &rank))
        return format_text("a rank is a number from 0 to %d, not '%.80s'", RANKS_MAX - 1, words[RANK]);
    if (words[CORES] && !core_list_is_valid(words[CORES]))
        return format_text("slot= takes " CORE_LIST_FORM ", not '%.80s'", words[CORES]);
    struct rank_place *place = place_of(reader, (int)rank);
    if (place->host)
        return format_text("rank %d has been placed before", (int)rank);
    place->cpus = duplicate_text(words[CORES] ? words[CORES] : "");
    return hosts_parse_one(&reader->file->hosts, words[HOST], reader->pool, &place->host);
}

char *rank_file_read(struct rank_file *file, const char *path, const struct hosts *pool)
{
    char *problem = lines_read(path, take_line, &(struct rank_file_reader){.file = file, .pool = pool});
    for (int rank = 0; !problem && rank < max64(file->count, 1); rank++)
        if (rank == file->count || !file->places[rank].host)
            problem = format_text("the rank file %s has no line for rank %d", path, rank);
    return problem;
}
