/* Finds out where a buffer lies, and keeps the twins of datatypes. */
#include "datatype/device.h"

#include "base/lock.h"
#include "base/memory.h"
#include "object/error.h"

/* Memory of different places never shares a page. */
enum { SMALLEST_PAGE = 4096 };

/* The first and the last byte of a part of a type map that has no gap of a page. */
struct cluster {
    int64_t first, last;
};

struct clusters {
    int64_t count;
    struct cluster *list;
};

struct twins {
    struct datatype *first; /* each holds a reference, and has one to the plain type */
    struct clusters clusters;
};

static struct twins *twins_of(struct datatype *plain)
{
    if (!plain->twins)
        plain->twins = allocate_zeroed(1, sizeof *plain->twins);
    return plain->twins;
}

struct datatype *datatype_twin(struct datatype *type, struct gpu_place *place)
{
    struct datatype *plain = datatype_plain(type);
    if (!place)
        return plain;
    struct twins *twins = twins_of(plain);
    for (struct datatype *twin = twins->first; twin; twin = twin->next_twin)
        if (twin->place == place)
            return twin;
    /* A thread in a channel could neither wait for the driver nor report its errors. */
    lock_stop_lending();
    struct object *object = &datatype_allocate()->object, header = *object;
    struct datatype *twin = (struct datatype *)object;
    *twin = datatype_placed(object_retain(&plain->object), place);
    twin->object = header;
    twin->twins = NULL;
    twin->next_twin = twins->first;
    return twins->first = twin;
}

void datatype_free_twins(struct datatype *type)
{
    struct twins *twins = type->twins;
    type->twins = NULL;
    for (struct datatype *twin = twins->first, *next; twin; twin = next) {
        next = twin->next_twin;
        object_release(&twin->object);
    }
    free(twins->clusters.list);
    free(twins);
}

static void add_cluster(struct clusters *clusters, struct cluster added)
{
    int64_t count = clusters->count;
    struct cluster *last = count ? &clusters->list[count - 1] : NULL;
    if (last && added.first >= last->first && added.first - last->last <= SMALLEST_PAGE) {
        last->last = max64(last->last, added.last);
        return;
    }
    if (!clusters->list || (count & (count - 1)) == 0)
        clusters->list = reallocate(clusters->list, 2 * count + 1, sizeof added);
    clusters->list[clusters->count++] = added;
}

static int compare_clusters(const void *one, const void *other)
{
    int64_t a = ((const struct cluster *)one)->first, b = ((const struct cluster *)other)->first;
    return (a > b) - (a < b);
}

/* Of one element. Many runs at equal distances are taken for one array. */
static const struct clusters *clusters_of(struct datatype *plain)
{
    enum { FEW_RUNS = 64 };
    struct clusters *clusters = &twins_of(plain)->clusters, found = {0};
    if (clusters->count)
        return clusters;
    for (int64_t offset = 0; offset < plain->size;) {
        struct runs runs = datatype_runs_at(plain, offset, plain->size - offset);
        int64_t step = runs.count > FEW_RUNS ? runs.count - 1 : 1;
        for (int64_t i = 0; i < runs.count; i += step) {
            int64_t at = runs.at + i * runs.stride;
            add_cluster(&found, (struct cluster){at, at + runs.length - 1});
        }
        offset += runs.count * runs.length;
    }
    if (found.count > 1)
        qsort(found.list, found.count, sizeof *found.list, compare_clusters);
    for (int64_t i = 0; i < found.count; i++)
        add_cluster(clusters, found.list[i]);
    free(found.list);
    return clusters;
}

static int check_place(const void *address, const void *known, const struct gpu_place *expected)
{
    struct gpu_place *place;
    int error = gpu_locate(address, &place);
    if (error || place == expected)
        return error;
    return fail(MPI_ERR_BUFFER,
                "the buffer lies partly in %s memory, at %p, and partly in %s memory, at %p; use one call for each",
                expected ? "GPU" : "host", known,
                !place     ? "host"
                : expected ? "another GPU context's"
                           : "GPU",
                address);
}

int datatype_locate(struct datatype **type, const void *base, int64_t count)
{
    struct datatype *plain = datatype_plain(*type);
    bool is_empty = count <= 0 || !plain->size || base == MPI_IN_PLACE;
    const void *first = is_empty ? NULL : displace(base, plain->true_lb);
    struct gpu_place *place = NULL;
    int error = gpu_locate(first, &place);
    if (!error && !is_empty && plain->has_addresses && gpu_is_possible()) {
        const struct clusters *clusters = clusters_of(plain);
        for (int64_t i = 0; !error && i < clusters->count; i++)
            if (!(error = check_place(displace(base, clusters->list[i].first), first, place)))
                error = check_place(displace(base, clusters->list[i].last), first, place);
        if (!error && count > 1)
            error = check_place(displace(first, (count - 1) * plain->extent), first, place);
    }
    if (!error)
        *type = datatype_twin(plain, place);
    return error;
}

struct datatype *datatype_locate_again(struct datatype *type, const void *base, int64_t count)
{
    struct gpu_place *place = NULL;
    if (count > 0 && type->size && base != MPI_IN_PLACE)
        device_keep_failure(gpu_locate(displace(base, type->true_lb), &place));
    return datatype_twin(type, place);
}

intptr_t device_place_of(const void *address)
{
    struct gpu_place *place = NULL;
    if (gpu_is_possible())
        device_keep_failure(gpu_locate(address, &place));
    return (intptr_t)place;
}

static _Thread_local struct kept_failure {
    int error;
    char *explanation;
} kept;

bool device_has_ever_failed;

void device_keep_failure(int error)
{
    if (!error || kept.error)
        return;
    kept = (struct kept_failure){error, duplicate_text(error_explanation())};
    __atomic_store_n(&device_has_ever_failed, true, __ATOMIC_RELAXED); /* some callers hold no lock */
}

int device_failure_or(int error)
{
    if (kept.error && !error)
        error = fail(kept.error, "%s", kept.explanation);
    free(kept.explanation);
    kept = (struct kept_failure){0};
    return error;
}
