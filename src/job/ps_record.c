/* This process's name plate. */
#include "job/ps_record.h"

#include "base/flag.h"
#include "base/shared_file.h"
#include "base/text.h"
#include "job/map.h"

#include <sodium.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int file = -1;
static void *mapping = MAP_FAILED;

struct ps_record *ps_record_publish(struct ps_record *ps_record)
{
    if (shared_file_size_limit() < sizeof *ps_record) /* writing would raise SIGXFSZ */
        return NULL;
    ps_record->pid = getpid();
    file = shared_file_create(PS_RECORD_FILE);
    if (file >= 0 && write(file, ps_record, sizeof *ps_record) == sizeof *ps_record)
        mapping = mmap(NULL, sizeof *ps_record, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

void ps_record_withdraw(void)
{
    if (mapping != MAP_FAILED)
        munmap(mapping, sizeof(struct ps_record));
    if (file >= 0)
        close(file);
    mapping = MAP_FAILED;
    file = -1;
}

bool ps_record_validate(struct ps_record *ps_record)
{
    TERMINATE(ps_record->socket), TERMINATE(ps_record->root_host), TERMINATE(ps_record->command);
    flag_normalize(&ps_record->is_spawned);
    return ps_record->role >= ROLE_ROOT && ps_record->role <= ROLE_RANK && ps_record->rank >= 0 &&
           ps_record->rank < ps_record->size && ps_record->size <= RANKS_MAX && ps_record->host_count > 0 &&
           ps_record->host_count <= ps_record->size && ps_record->told_at >= 0;
}

uint64_t ps_record_tag_of(struct job_id id)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    uint64_t tag;
    crypto_hash_sha256(digest, (const uint8_t *)&id, sizeof id);
    memcpy(&tag, digest, sizeof tag);
    return tag;
}
