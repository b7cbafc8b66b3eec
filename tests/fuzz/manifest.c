/* The manifest of a checkpoint. No fuzzer finds a checksum, so with a second piece the first is given the right one. */
#include "checkpoint/manifest.h"
#include "base/memory.h"
#include "checkpoint/checksum.h"
#include "fuzz/mocks.h"

#define START "tutti checkpoint format 1\nrelease 0.1.0\nmachine arm\nlineage 00000000000000ff\nnumber 3\ntime 9\n"
#define FILE_LINE "file 0123456789abcdef tutti-kept/0/bin/mpiexec\n"

static void feed_manifest(void)
{
    struct bytes piece;
    if (!next_piece(&piece))
        return;
    char last[32] = "";
    if (next_text())
        snprintf(last, sizeof last, "sum " SUM_FORMAT "\n", checksum_of(piece.start, piece.length));
    struct blob text = {.length = piece.length + strlen(last)};
    text.bytes = allocate(text.length + 1, 1);
    stpcpy(mempcpy(text.bytes, piece.start, piece.length), last);

    struct manifest manifest, again;
    char *problem = manifest_decode(text, "it", &manifest);
    if (problem) {
        say("%s", problem);
    } else {
        REQUIRE(!strchr(manifest.generation, '/') && *manifest.generation != '.');
        for (int i = 0; i < manifest.file_count; i++)
            REQUIRE(*manifest.files[i].path != '/' && !strstr(manifest.files[i].path, "/../"));
        struct blob encoded = manifest_encode(&manifest);
        REQUIRE(!manifest_decode(encoded, "it", &again));
        REQUIRE(again.lineage == manifest.lineage && again.file_count == manifest.file_count);
        say("%s of %s with %d files", again.generation, again.machine, again.file_count);
        free(encoded.bytes);
    }
    free(problem);
    free(text.bytes);
}

static void summed_sample(const char *text, const char *outcome)
{
    put_text("%s", text);
    cut();
    put_text("summed");
    sample(outcome);
}

static void manifest_samples(void)
{
    summed_sample(START "generation g\n" FILE_LINE, "g of arm with 1 files");
    summed_sample(START "generation g\nkey of a later release\n" FILE_LINE FILE_LINE, "with 2 files");
    summed_sample(START "generation ..\n" FILE_LINE, "malformed");
    summed_sample(START "generation g\nfile 0123456789abcdef a/../../b\n", "malformed");
    summed_sample(START "generation g\nfile 0123456789abcdef\n", "malformed");
    summed_sample(START "generation g\n", "lacks a line");
    summed_sample("tutti checkpoint format 2\n", "has format 2, which is newer");
    summed_sample("the notes of a user\n", "not the manifest");
    put_text(START "generation g\n" FILE_LINE "sum 0000000000000000\n");
    sample("wrong checksum");
    put_text(START "generation g\n");
    for (int i = 0; i <= MANIFEST_FILES_MAX; i++)
        put_text(FILE_LINE);
    summed_sample("", "malformed");
}

FUZZ_TARGET(manifest, .feed = feed_manifest, .samples = manifest_samples)
