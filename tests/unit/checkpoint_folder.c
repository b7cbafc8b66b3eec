/* The checkpoint folder, with plain processes for ranks: commits, locks, seeded damage, and seeded changes to the
 * program's files against a model.
 * marks: large */
#include "checkpoint/checkpoint.h"
#include "checkpoint/checksum.h"
#include "checkpoint/disk.h"
#include "checkpoint/inventory.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <linux/capability.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { LINEAGE = 7, RANKS = 2, DAMAGES = 120, DATA_FILES = 3, CHANGE_ROUNDS = 12 };

static const int ranks[RANKS] = {0, 1};
static uint64_t seed;

static unsigned draw(unsigned bound)
{
    return (unsigned)(mix64(++seed) % bound);
}

static void succeeds(char *problem)
{
    if (problem)
        fail_msg("%s", problem);
}

static void says(char *message, const char *text)
{
    if (!message || !strstr(message, text))
        fail_msg("'%s' is not in: %s", text, message ? message : "a success");
    free(message);
}

static void put_file(const char *path, const char *text)
{
    succeeds(disk_write(path, (struct blob){(char *)text, strlen(text)}));
}

static void expect_file(const char *path, const char *text)
{
    struct blob bytes;
    succeeds(disk_read(path, &bytes));
    assert_string_equal(bytes.bytes, text);
    free(bytes.bytes);
}

static size_t count_matches(const char *pattern)
{
    glob_t found;
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void map_code(const char *path)
{
    CLOSED int file = open(path, O_RDONLY);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED)
        _exit(1);
}

/* A stopped process that has done `prepare`. */
static pid_t start_rank(void (*prepare)(int rank), int rank)
{
    pid_t pid = fork();
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int descriptor = 0; descriptor < 64; descriptor++)
            close(descriptor);
        if (prepare)
            prepare(rank);
        raise(SIGSTOP);
        _exit(0);
    }
    int status;
    assert_true(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status));
    return pid;
}

/* Each rank is on a host of its own, and the first is noted before the second runs. */
static void fill(const struct checkpoint *checkpoint, void (*prepare)(int rank))
{
    succeeds(checkpoint_put(checkpoint->generation, "job", (struct blob){"the job", 7}));
    for (int rank = 0; rank < RANKS; rank++) {
        FREED char *part = checkpoint_part(checkpoint->generation, "rank", rank);
        pid_t pid = start_rank(prepare, rank);
        succeeds(checkpoint_make_part(part));
        FREED char *image = format_text("%s/pages.img", part);
        put_file(image, "the memory of a rank, in more than one stripe of the checksum");
        chmod(image, 0666);
        succeeds(checkpoint_note_ranks(checkpoint->generation, &rank, &pid, 1));
        succeeds(checkpoint_seal(part));
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
}

static void save(const char *folder, void (*prepare)(int rank))
{
    struct checkpoint checkpoint;
    succeeds(checkpoint_begin_generation(&checkpoint, folder, LINEAGE, false));
    fill(&checkpoint, prepare);
    succeeds(checkpoint_commit(&checkpoint));
    checkpoint_close(&checkpoint);
}

/* All that a restart does before CRIU. */
static char *restart(const char *folder, bool accepts, char **notes)
{
    struct checkpoint checkpoint;
    char *problem = checkpoint_open(&checkpoint, folder);
    if (problem)
        return problem;
    assert_null(checkpoint.mpiexec);
    for (int rank = 0; !problem && rank < RANKS; rank++) {
        FREED char *part = checkpoint_part(checkpoint.generation, "rank", rank);
        problem = checkpoint_verify(part);
    }
    if (!problem)
        problem = checkpoint_check_ranks(checkpoint.generation, ranks, RANKS, accepts, notes);
    for (int rank = 0; !problem && rank < RANKS; rank++)
        problem = checkpoint_cut_files(checkpoint.generation, &rank, 1, notes);
    checkpoint_close(&checkpoint);
    return problem;
}

static void checksums_are_xxh64(void **state UNUSED)
{
    /* From libxxhash 0.8.1. */
    static const struct {
        size_t length;
        uint64_t sum;
    } known[] = {{0, 0xef46db3751d8e999U},      {3, 0x9ff70a635a6209abU},     {15, 0x02c53ab1e360882fU},
                 {31, 0x0f187c62b1e722b7U},     {32, 0x91b0cb0931a8c629U},    {77, 0xc4ce4e3ad65f6de0U},
                 {262144, 0x4b9c6378fd613eb9U}, {599999, 0x5766be1d56c562e5U}};
    static char bytes[600000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i * 7 + i / 251);
    succeeds(disk_write("bytes", (struct blob){bytes, sizeof bytes}));
    CLOSED int file = open("bytes", O_RDONLY);
    uint64_t sum;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        assert_true(checksum_of(bytes, known[i].length) == known[i].sum);
        assert_true(checksum_of_file(file, 0, (int64_t)known[i].length, false, &sum) && sum == known[i].sum);
    }
    assert_false(checksum_of_file(file, 1, sizeof bytes + 1, false, &sum));
}

static struct words entries;

static int list_entry(const char *path, const struct stat *status, int kind UNUSED, struct FTW *place UNUSED)
{
    assert_int_equal(status->st_mode & 077, 0);
    if (!strstr(path, ".lock"))
        words_add(&entries, duplicate_text(path));
    return 0;
}

static void map_library(int rank UNUSED)
{
    map_code("libmpi_abi.so.1");
}

static void any_damage_is_refused_by_name(void **state UNUSED)
{
    static const char folder[] = "moved \n\xff";
    put_file("libmpi_abi.so.1", "Tutti's library");
    mode_t usual = umask(0);
    save("deep/first", map_library);
    umask(usual);
    assert_int_equal(rename("deep/first", folder), 0);
    nftw(folder, list_entry, 8, FTW_PHYS);
    assert_in_range(entries.count, 18, 30);
    for (int i = 0; i < DAMAGES; i++) {
        const char *path = entries.items[i % entries.count], *expected = basename(path);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        unsigned kind = draw(S_ISDIR(status.st_mode) ? 3 : 7);
        if (kind == 0) {
            chmod(path, status.st_mode | (draw(2) ? S_IWGRP : S_IWOTH));
            says(restart(folder, true, NULL), "other users can write");
            chmod(path, status.st_mode);
        } else if (kind == 1 && chown(path, status.st_uid + 1, (gid_t)-1) == 0) {
            says(restart(folder, true, NULL), "belongs to another user");
            assert_int_equal(chown(path, status.st_uid, (gid_t)-1), 0);
        } else if (kind <= 2) {
            assert_int_equal(rename(path, "aside"), 0);
            says(restart(folder, true, NULL), expected);
            assert_int_equal(rename("aside", path), 0);
        } else {
            CLOSED int file = open(path, O_RDWR);
            off_t place = kind == 3 ? status.st_size : status.st_size - 1 - draw((unsigned)min64(status.st_size, 4096));
            char tail[4096] = {0};
            size_t length = (size_t)pread(file, tail, sizeof tail, place);
            char wrong = (char)(tail[0] ^ 1 << draw(8));
            assert_true(kind == 4 ? ftruncate(file, place) == 0 : pwrite(file, &wrong, 1, place) == 1);
            says(restart(folder, true, NULL), expected);
            assert_true(pwrite(file, tail, length, place) == (ssize_t)length && ftruncate(file, status.st_size) == 0);
        }
    }
    succeeds(restart(folder, false, NULL));
}

static void only_a_commit_replaces(void **state UNUSED)
{
    struct checkpoint writer, other;
    mkdir("shared", 0755);
    put_file("shared/tutti-1", "the user's");
    chmod("shared", 0775);
    says(checkpoint_begin_generation(&writer, "shared", LINEAGE, false), "Name a new folder");
    chmod("shared", 0755);
    says(checkpoint_open(&other, "shared"), "holds no checkpoint");
    succeeds(checkpoint_begin_generation(&writer, "shared", LINEAGE, false));
    says(checkpoint_open(&other, "shared"), "incomplete");
    checkpoint_close(&writer);
    assert_int_equal(count_matches("shared/*"), 1);

    save("shared", map_library);
    says(checkpoint_begin_generation(&other, "shared", LINEAGE + 1, false), "another job's checkpoint");
    succeeds(checkpoint_begin_generation(&writer, "shared", LINEAGE + 1, true));
    says(checkpoint_begin_generation(&other, "shared", LINEAGE, false), "another job is writing");
    says(checkpoint_open(&other, "shared"), "another job is writing");
    fill(&writer, NULL);
    writer.is_begun = false; /* as if it were killed */
    checkpoint_close(&writer);
    assert_int_equal(count_matches("shared/tutti-*-*"), 2);
    succeeds(restart("shared", false, NULL));

    succeeds(checkpoint_open(&other, "shared"));
    says(checkpoint_begin_generation(&writer, "shared", LINEAGE, false), "restarting from");
    checkpoint_close(&other);
    assert_int_equal(count_matches("shared/tutti-kept/*/libmpi*"), 1);
    save("shared", NULL);
    assert_int_equal(count_matches("shared/tutti-*-*"), 1);
    assert_int_equal(count_matches("shared/tutti-kept/*/libmpi*"), 0);
    succeeds(checkpoint_open(&other, "shared"));
    assert_true(other.number == 2 && other.lineage == LINEAGE);

    FREED char *first = checkpoint_part(other.generation, "rank", 0);
    FREED char *third = checkpoint_part(other.generation, "rank", 2);
    rename(first, third);
    says(checkpoint_verify(third), "has been renamed");
    checkpoint_close(&other);
    succeeds(checkpoint_remove("shared", LINEAGE + 1));
    assert_true(checkpoint_exists("shared"));
    succeeds(checkpoint_remove("shared", LINEAGE));
    assert_int_equal(count_matches("shared/*"), 1);
    expect_file("shared/tutti-1", "the user's");
    says(checkpoint_make_part("shared/tutti-9-0/rank-0"), "does not see");
}

static const char *const data_files[DATA_FILES] = {"log \n\\012", "input (deleted)", "both"};

/* The second rank appends to what the first reads. */
static void open_data(int rank)
{
    open(data_files[rank], rank ? O_RDONLY : O_WRONLY);
    if (write(open(data_files[2], rank ? O_WRONLY | O_APPEND : O_RDONLY), "+", (size_t)rank) > 1)
        _exit(1);
}

static void changed_files_follow_the_model(void **state UNUSED)
{
    enum { SAME, GROWN, REWRITTEN, SHRUNK, REWRITTEN_AND_GROWN };
    static const char *const texts[] = {"saved+", "saved+more", "sAved+", "save", "sAved+more"};
    for (int i = 0; i < DATA_FILES; i++)
        put_file(data_files[i], i == 2 ? "saved" : texts[SAME]);
    save("data", open_data);
    for (int round = 0; round < CHANGE_ROUNDS; round++) {
        unsigned kinds[DATA_FILES];
        bool is_wrong[DATA_FILES], is_refused = false;
        for (int i = 0; i < DATA_FILES; i++) {
            put_file(data_files[i], texts[kinds[i] = round ? draw(draw(2) ? 2 : 5) : i != 1]);
            is_refused |= is_wrong[i] = kinds[i] > (i == 1 ? SAME : GROWN);
        }
        FREED char *notes = NULL, *refusal = restart("data", false, &notes);
        assert_int_equal(refusal != NULL, is_refused);
        for (int i = 0; is_refused && i < DATA_FILES; i++) {
            assert_int_equal(strstr(refusal, data_files[i]) != NULL, is_wrong[i]);
            expect_file(data_files[i], texts[kinds[i]]);
        }
        if (is_refused)
            succeeds(restart("data", true, &notes));
        for (int i = 0; i < DATA_FILES; i++) {
            assert_int_equal(notes && strstr(notes, data_files[i]), kinds[i] != SAME);
            bool is_cut = kinds[i] == GROWN && !is_wrong[i];
            expect_file(data_files[i], texts[is_cut ? SAME : kinds[i]]);
            FREED char *kept = format_text("%s.cut-" SUM_FORMAT, data_files[i], checksum_of("more", 4));
            if (is_cut)
                expect_file(kept, "more");
            assert_int_equal(unlink(kept) == 0, is_cut);
        }
    }
}

static void open_large(int rank)
{
    if (rank)
        open("large", O_RDONLY);
}

static void an_edit_beyond_the_checksum_is_found(void **state UNUSED)
{
    CLOSED int file = open("large", O_WRONLY | O_CREAT, 0600);
    struct stat status = {0};
    assert_true(pwrite(file, "a", 1, 300 << 20) == 1 && fstat(file, &status) == 0);
    save("long", open_large);
    succeeds(restart("long", false, NULL));
    assert_true(pwrite(file, "b", 1, 300 << 20) == 1);
    assert_int_equal(futimens(file, (struct timespec[]){status.st_atim, status.st_mtim}), 0);
    says(restart("long", false, NULL), "/large.");
    unlink("large");
}

static void map_libraries(int rank)
{
    map_library(rank);
    map_code("libsolver.so");
}

static void code_must_be_the_same_or_kept(void **state UNUSED)
{
    put_file("libsolver.so", "version 1");
    save("code", map_libraries);
    struct stat status;
    stat("libsolver.so", &status);
    put_file("libsolver.so", "version 2");
    utimensat(AT_FDCWD, "libsolver.so", (struct timespec[]){status.st_atim, status.st_mtim}, 0);
    says(restart("code", true, NULL), "libsolver.so has changed");
    unlink("libsolver.so");
    says(restart("code", true, NULL), "libsolver.so is missing");
    put_file("libsolver.so", "version 1");
    put_file("libmpi_abi.so.1", "Tutti's next library");
    succeeds(restart("code", false, NULL));

    struct checkpoint checkpoint;
    struct checkpoint_stand_in *stand_ins;
    int count;
    char text[32] = "";
    succeeds(checkpoint_open(&checkpoint, "code"));
    succeeds(checkpoint_open_stand_ins(checkpoint.generation, 1, &stand_ins, &count));
    assert_true(count == 1 && read(stand_ins->descriptor, text, sizeof text - 1) > 0);
    assert_string_equal(text, "Tutti's library");
    says(stand_ins->name, "/libmpi_abi.so.1");
    free(stand_ins);

    INVENTORY(own);
    succeeds(inventory_read(&own, checkpoint.generation, 1));
    own.cpu = inventory_own(&own, format_text("%savx4096 ", own.cpu));
    succeeds(inventory_write(&own, checkpoint.generation, 1));
    says(checkpoint_check_ranks(checkpoint.generation, ranks, RANKS, true, NULL), "may be using: avx4096.");
    checkpoint_close(&checkpoint);
}

static void map_and_replace(int rank UNUSED)
{
    put_file("libold.so", "the old library");
    map_code("libold.so");
    unlink("libold.so");
    put_file("libold.so", "the new library");
}

static void keep_replaced_library(const char *folder)
{
    struct checkpoint checkpoint;
    struct checkpoint_stand_in *stand_ins;
    int count;
    char text[16] = "";
    save(folder, map_and_replace);
    succeeds(checkpoint_open(&checkpoint, folder));
    succeeds(checkpoint_open_stand_ins(checkpoint.generation, 0, &stand_ins, &count));
    assert_true(count == 1 && read(stand_ins->descriptor, text, sizeof text - 1) > 0);
    assert_string_equal(text, "the old library");
    says(stand_ins->name, "ile[");
    free(stand_ins);
    checkpoint_close(&checkpoint);
}

static void replaced_code_is_kept_with_any_privilege(void **state UNUSED)
{
    keep_replaced_library("privileged");
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {{0}};
    assert_int_equal(syscall(SYS_capset, &header, none), 0);
    keep_replaced_library("unprivileged");
}

static void enter_work(int rank UNUSED)
{
    if (chdir("work") != 0)
        _exit(1);
    open("open", O_WRONLY);
}

static void closed_files_are_named(void **state UNUSED)
{
    static const char *const paths[] = {"work/open", "work/steps/closed", "work/gone",
                                        "work/same", "work/.state",       "scratch/result"};
    succeeds(disk_make_folders("scratch"));
    succeeds(disk_make_folders("work/steps"));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        put_file(paths[i], "old");
        utimensat(AT_FDCWD, paths[i], (struct timespec[]){{1, 0}, {1, 0}}, 0);
    }
    assert_true(symlink("../scratch", "work/results") == 0 && symlink("..", "work/up") == 0);
    save("work/saved", enter_work);
    struct checkpoint checkpoint;
    succeeds(checkpoint_open(&checkpoint, "work/saved"));
    assert_null(checkpoint_name_changes(&checkpoint));
    put_file(paths[0], "new");
    put_file(paths[1], "new");
    unlink(paths[2]);
    put_file(paths[4], "new");
    put_file(paths[5], "new");
    put_file("outside", "new");
    FREED char *names = checkpoint_name_changes(&checkpoint);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(names && strstr(names, paths[i]), i != 0 && i != 3);
    assert_null(strstr(names, "/outside"));
    checkpoint_close(&checkpoint);
}

int main(void)
{
    const char *given = getenv("SEED");
    seed = (given ? strtoull(given, NULL, 10) : 1) << 32;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksums_are_xxh64),
        cmocka_unit_test(any_damage_is_refused_by_name),
        cmocka_unit_test(only_a_commit_replaces),
        cmocka_unit_test(changed_files_follow_the_model),
        cmocka_unit_test(an_edit_beyond_the_checksum_is_found),
        cmocka_unit_test(code_must_be_the_same_or_kept),
        cmocka_unit_test(closed_files_are_named),
        cmocka_unit_test(replaced_code_is_kept_with_any_privilege), /* last, as it gives that up */
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
