/* Lines of a key and a value, between one with the format's version and one with the checksum. */
#include "checkpoint/manifest.h"

#include "base/memory.h"
#include "base/text.h"
#include "checkpoint/checksum.h"
#include "checkpoint/disk.h"

#include <stdio.h>
#include <string.h>

#define HEADING "tutti checkpoint format "
#define LAST_LINE "sum " SUM_FORMAT "\n"

enum { SUM_DIGITS = 16, LAST_LINE_BYTES = sizeof "sum " + SUM_DIGITS };

struct blob manifest_encode(const struct manifest *manifest)
{
    char *text = format_text(HEADING "%d\nrelease %s\nmachine %s\nlineage " SUM_FORMAT "\nnumber %" PRId64
                                     "\ntime %" PRId64 "\ngeneration %s\n",
                             MANIFEST_FORMAT, manifest->release, manifest->machine, manifest->lineage, manifest->number,
                             manifest->time, manifest->generation);
    for (int i = 0; i < manifest->file_count; i++)
        append_text(&text, "file " SUM_FORMAT " %s\n", manifest->files[i].sum, manifest->files[i].path);
    append_text(&text, LAST_LINE, checksum_of(text, strlen(text)));
    return (struct blob){text, strlen(text)};
}

static bool read_sum(const char *word, uint64_t *sum)
{
    *sum = strtoull(word, NULL, 16);
    return strspn(word, "0123456789abcdef") == SUM_DIGITS && !word[SUM_DIGITS];
}

/* It cannot lead out of the folder, and is safe to print. */
static bool is_plain(const char *word)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+~-./";
    return word && *word && !strchr("./", *word) && !strstr(word, "/.") && !word[strspn(word, letters)];
}

static bool read_line(const char *key, char *value, struct manifest *manifest, bool *has_lineage)
{
    if (strcmp(key, "release") == 0) {
        manifest->release = value;
    } else if (strcmp(key, "machine") == 0) {
        manifest->machine = value;
    } else if (strcmp(key, "generation") == 0) {
        manifest->generation = value;
    } else if (strcmp(key, "lineage") == 0) {
        return *has_lineage = read_sum(value, &manifest->lineage);
    } else if (strcmp(key, "number") == 0) {
        return text_to_integer(value, 1, INT64_MAX / 2, &manifest->number);
    } else if (strcmp(key, "time") == 0) {
        return text_to_integer(value, 0, INT64_MAX / 2, &manifest->time);
    } else if (strcmp(key, "file") == 0) {
        if (manifest->file_count == MANIFEST_FILES_MAX)
            return false;
        struct manifest_file *file = &manifest->files[manifest->file_count++];
        return read_sum(strsep(&value, " "), &file->sum) && is_plain(file->path = value);
    }
    return true;
}

char *manifest_decode(struct blob text, const char *path, struct manifest *manifest)
{
    *manifest = (struct manifest){0};
    const char *version = text_after(text.bytes, HEADING);
    long format = version ? strtol(version, NULL, 10) : 0;
    if (format > MANIFEST_FORMAT)
        return format_text("%s has format %ld, which is newer than Tutti " TUTTI_VERSION " reads. Use the release "
                           "that wrote it, or a later one",
                           path, format);
    if (format < 1 || text.length < LAST_LINE_BYTES)
        return disk_damage(path, "is not the manifest of a Tutti checkpoint");
    char *end = text.bytes + text.length - LAST_LINE_BYTES, last[LAST_LINE_BYTES + 1];
    snprintf(last, sizeof last, LAST_LINE, checksum_of(text.bytes, text.length - LAST_LINE_BYTES));
    if (strcmp(end, last) != 0)
        return disk_damage(path, "has a wrong checksum");
    *end = '\0';

    bool is_sound = true, has_lineage = false;
    for (char *rest = text.bytes, *line; is_sound && (line = strsep(&rest, "\n")) && *line;) {
        const char *key = strsep(&line, " ");
        is_sound = line && read_line(key, line, manifest, &has_lineage);
    }
    if (is_sound && has_lineage && manifest->number && manifest->file_count && is_plain(manifest->release) &&
        is_plain(manifest->machine) && is_plain(manifest->generation) && !strchr(manifest->generation, '/'))
        return NULL;
    return disk_damage(path, "lacks a line, or has a malformed one");
}
