/* A rank's side of findings: drops repeats, and sends the rest to the agent or prints them. */
#include "job/finding_wire.h"

#include "base/memory.h"
#include "base/settings.h"
#include "job/link.h"

#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A rank tells of so many distinct mistakes, and as many notes. The other two keep a finding within one packet. */
enum { DISTINCT_MAX = 256, SENTENCE_BYTES = 800, FILE_BYTES = 900 };

/* A shared site has its top bit set, then a hash of its file's name, and the offset in these bits. */
enum { OFFSET_BITS = 40 };
#define SHARED_BIT (UINT64_C(1) << 63)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct told {
    uint64_t key; /* 0 in a free slot */
    struct blob sent;
} told[4 * DISTINCT_MAX];
static int mistakes, notes;

static uint64_t hash_text(uint64_t hash, const char *text)
{
    while (*text)
        hash = (hash + (uint8_t)*text++) * 0x100000001b3U;
    return mix64(hash);
}

uint64_t finding_file_digest(const char *file)
{
    return (hash_text(0, basename(file)) << OFFSET_BITS) | SHARED_BIT;
}

struct finding_call finding_call_at(site_id site)
{
    return (struct finding_call){call_site_named(site).call, .site = site};
}

uint64_t finding_share_site(uint64_t site)
{
    if (!site || site & SHARED_BIT)
        return site;
    struct call_site place = call_site_named((site_id)site);
    return *place.file ? finding_file_digest(place.file) | place.offset : 0;
}

struct file_search {
    uint64_t bits;
    char *path; /* of PATH_MAX bytes */
};

static int compare_file(struct dl_phdr_info *file, size_t size UNUSED, void *argument)
{
    const struct file_search *search = argument;
    return realpath(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", search->path) &&
           finding_file_digest(*file->dlpi_name ? file->dlpi_name : search->path) == search->bits;
}

/* Another process's site is found if this one has loaded a file of that name too. The caller frees `file`. */
static struct sent_call describe_call(const struct finding_call *call)
{
    char path[PATH_MAX];
    uint64_t site = finding_share_site(call->site), offset = site & ((UINT64_C(1) << OFFSET_BITS) - 1);
    struct stat file = {0};
    bool is_known = site && dl_iterate_phdr(compare_file, &(struct file_search){site - offset, path}) &&
                    strlen(path) < FILE_BYTES && stat(path, &file) == 0;
    int rank = call->is_remote ? call->rank : job.rank;
    return (struct sent_call){call->name, rank, duplicate_text(is_known ? path : ""), file.st_size, site - offset,
                              offset,     ""};
}

/* The C library lets a handler call exit again, and goes on with the remaining ones. */
static void fail_at_exit(int status, void *pid)
{
    if (status == 0 && (intptr_t)pid == getpid())
        exit(FINDINGS_STATUS);
}

static void print_alone(struct sent_finding *finding)
{
#ifndef WITHOUT_DESCRIPTORS /* the minimal build has no room for it */
    findings_resolve(finding, 1);
#endif
    char *text = duplicate_text("");
    for (const struct sent_call *call = finding->calls; call < finding->calls + finding->call_count; call++)
        append_text(&text, call->rank < 0 ? "\n  another job%.0d: %s%s" : "\n  rank %d: %s%s",
                    (int)max64(call->rank, 0), call->name, call->place);
    report("%s: %s%s", finding_severity(finding->kind), finding->sentence, text);
    free(text);
    if (finding->is_strict && finding->kind < FIRST_NOTE && mistakes == 1)
        on_exit(fail_at_exit, (void *)(intptr_t)getpid());
}

static struct blob tell(const struct finding *finding, const char *format, const char *sentence)
{
    struct sent_finding sent = {(int)finding->kind, .is_strict = settings.check == CHECK_STRICT,
                                .format_hash = hash_text(0, format), .sentence = sentence};
    for (; sent.call_count < FINDING_CALLS_MAX && finding->calls[sent.call_count].name; sent.call_count++)
        sent.calls[sent.call_count] = describe_call(&finding->calls[sent.call_count]);
    struct blob blob = serialize(pass_sent_finding, &sent);
    if (job_has_agent())
        job_send_finding(blob);
    else
        print_alone(&sent);
    while (sent.call_count--)
        free((char *)sent.calls[sent.call_count].file);
    return blob;
}

void finding_report(struct finding finding, const char *format, ...)
{
    uint64_t key = mix64((uintptr_t)format) + finding.kind;
    for (int i = 0; i < FINDING_CALLS_MAX && finding.calls[i].name; i++)
        key = hash_text(key + finding.calls[i].site, finding.calls[i].name);
    key |= SHARED_BIT;
    pthread_mutex_lock(&mutex);
    size_t slot = key % COUNT_OF(told);
    while (told[slot].key && told[slot].key != key)
        slot = (slot + 1) % COUNT_OF(told);
    int *count = finding.kind < FIRST_NOTE ? &mistakes : &notes;
    if (!told[slot].key && *count <= DISTINCT_MAX) {
        int saved_errno = errno;
        char sentence[SENTENCE_BYTES];
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(sentence, sizeof sentence, format, arguments);
        va_end(arguments);
        const char *excess = "a rank has too many findings to show them all";
        told[slot] =
            (struct told){key, ++*count > DISTINCT_MAX ? tell(&(struct finding){.kind = FIRST_NOTE}, excess, excess)
                                                       : tell(&finding, format, sentence)};
        errno = saved_errno;
    }
    pthread_mutex_unlock(&mutex);
}

void findings_send_again(void)
{
    pthread_mutex_lock(&mutex);
    for (size_t slot = 0; mistakes + notes && slot < COUNT_OF(told); slot++)
        if (told[slot].key)
            job_send_finding(told[slot].sent);
    pthread_mutex_unlock(&mutex);
}
