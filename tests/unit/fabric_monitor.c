/* A cached registration stays valid until its pages may have changed, in whatever way. The test plays libfabric. */
#define monitor_offer copied_offer /* Its entries are static, so the test has a copy beside the library's. */
#define monitor_sweep copied_sweep
#define pinned_memory_is_scarce copied_is_scarce
#include "transport/fabric/fabric_monitor.c" // NOLINT(bugprone-suspicious-include)

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cmocka.h>

#if HAS_MONITOR
enum { PART = 65536, PARTS = 8, BYTES = PART * PARTS };

/* The parts of `memory` that are in libfabric's cache. */
static char *memory;
static atomic_bool is_cached[PARTS];

static void notify(struct fid_mem_monitor *exported UNUSED, const void *bytes, size_t length)
{
    for (size_t i = 0; i < PARTS; i++)
        if (memory + i * PART < (const char *)bytes + length && (const char *)bytes < memory + (i + 1) * PART)
            is_cached[i] = false;
}

static bool hits(size_t part)
{
    return is_valid(NULL, memory + part * PART, PART) && is_cached[part];
}

static char *map(void *at, size_t length)
{
    char *bytes = mmap(at, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    return bytes;
}

static void begin(char *bytes)
{
    static struct fi_ops_mem_notify operations = {sizeof operations, notify};
    void_all();
    monitor_sweep();
    monitor.exported.import_ops = &operations;
    memory = bytes;
    start(NULL);
    uint64_t page = (uintptr_t)map(NULL, PART);
    struct uffdio_register watch = {.range = {page, PART}, .mode = UFFDIO_REGISTER_MODE_WP};
    if (ioctl(monitor.reports, UFFDIO_REGISTER, &watch) != 0) {
        assert_int_not_equal(subscribe(NULL, bytes, PART), 0);
        skip();
    }
}

static void cache(size_t part)
{
    monitor_sweep();
    assert_int_equal(subscribe(NULL, memory + part * PART, PART), 0);
    is_cached[part] = true;
}

static void only_changed_parts_miss(void **state UNUSED)
{
    begin(map(NULL, BYTES));
    char *elsewhere = map(NULL, PART);
    size_t page = (size_t)getpagesize();
    for (size_t i = 0; i < PARTS; i++)
        cache(i);
    for (uint64_t round = 0; round < 400; round++) {
        size_t part = mix64(round) % PARTS;
        char *at = memory + part * PART + mix64(~round) % (PART / page) * page;
        *at = 1;
        if (round % 4 == 0)
            assert_int_equal(munmap(at, page), 0);
        else if (round % 4 == 1)
            assert_ptr_equal(mremap(at, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere), elsewhere);
        if (round % 4 == 2)
            assert_int_equal(madvise(at, page, round % 8 == 2 ? MADV_DONTNEED : MADV_FREE), 0);
        else
            map(at, page);
        for (size_t i = 0; i < PARTS; i++)
            assert_int_equal(hits(i), i != part);
        cache(part);
    }
}

static void brk_and_fork_void(void **state UNUSED)
{
    begin(sbrk(BYTES));
    cache(PARTS - 1);
    assert_true(hits(PARTS - 1));
    sbrk(-BYTES);
    sbrk(BYTES);
    assert_false(hits(PARTS - 1));
    cache(0);
    pid_t child = fork();
    if (!child)
        _exit(hits(0) || subscribe(NULL, memory, PART) == 0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_false(hits(0));
}

static void a_mapping_can_still_grow(void **state UNUSED)
{
    begin(map(NULL, BYTES));
    cache(1);
    assert_ptr_not_equal(mremap(memory, BYTES, 64 * BYTES, MREMAP_MAYMOVE), MAP_FAILED);
}

static void shared_memory_is_not_cached(void **state UNUSED)
{
    begin(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    assert_int_not_equal(subscribe(NULL, memory, PART), 0);
}

static int count_entries(const char *pattern)
{
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

static void a_stop_leaves_nothing_and_a_start_nothing_stale(void **state UNUSED)
{
    begin(map(NULL, BYTES));
    cache(0);
    int threads = count_entries("/proc/self/task/*"), descriptors = count_entries("/proc/self/fd/*");
    stop(NULL);
    assert_int_equal(count_entries("/proc/self/fd/*"), descriptors - 2);
    while (count_entries("/proc/self/task/*") > threads - 2) /* One that has been joined is listed a little longer. */
        usleep(1000);
    map(memory, PART);
    start(NULL);
    assert_false(hits(0));
    cache(0);
    assert_true(hits(0));
    map(memory, PART);
    assert_false(hits(0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_changed_parts_miss), cmocka_unit_test(brk_and_fork_void),
                                       cmocka_unit_test(a_mapping_can_still_grow),
                                       cmocka_unit_test(shared_memory_is_not_cached),
                                       cmocka_unit_test(a_stop_leaves_nothing_and_a_start_nothing_stale)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return 77;
}
#endif
