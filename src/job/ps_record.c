/* Writes this process's ps record, and reads those of others. */
#include "job/ps_record.h"

#include "base/clock.h"
#include "base/shared_file.h"
#include "job/link.h"
#include "job/map.h"

#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct ps_record own;
static int file = -1;
static void *mapping = MAP_FAILED; /* the program may close the file, and its number may come to mean another */

void pass_ps_record(struct serial *serial, void *object)
{
    struct ps_record *record = object;
    pass_int(serial, &record->role, ROLE_ROOT, ROLE_RANK);
    pass_int(serial, &record->pid, 0, INT_MAX);
    pass_int(serial, &record->size, 1, RANKS_MAX);
    pass_int(serial, &record->host_count, 1, record->size);
    pass_int(serial, &record->rank, 0, record->size - 1);
    pass_int(serial, &record->root_pid, 0, INT_MAX);
    pass_uint64(serial, &record->tag);
    pass_chars(serial, record->socket, sizeof record->socket);
    pass_chars(serial, record->root_host, sizeof record->root_host);
    pass_chars(serial, record->command, sizeof record->command);
    pass_flag(serial, &record->is_spawned);
    pass_int64(serial, &record->reported_at);
    pass_wait_report(serial, &record->wait_report);
}

static void write_record(void)
{
    if (mapping == MAP_FAILED)
        return;
    struct blob blob = serialize(pass_ps_record, &own);
    memcpy(mapping, blob.bytes, blob.length);
    free(blob.bytes);
}

void ps_record_publish(const struct ps_record *record)
{
    own = *record;
    own.pid = getpid();
    if (shared_file_size_limit() >= PS_RECORD_BYTES) /* or writing would raise SIGXFSZ */
        file = shared_file_create(PS_RECORD_FILE);
    if (file >= 0 && write(file, (char[PS_RECORD_BYTES]){0}, PS_RECORD_BYTES) == PS_RECORD_BYTES)
        mapping = mmap(NULL, PS_RECORD_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    write_record();
}

void ps_record_set_wait(const struct wait_report *wait_report)
{
    own.reported_at = clock_nanoseconds();
    own.wait_report = *wait_report;
    write_record();
}

void ps_record_withdraw(void)
{
    if (mapping != MAP_FAILED)
        munmap(mapping, PS_RECORD_BYTES);
    if (file >= 0)
        close(file);
    mapping = MAP_FAILED;
    file = -1;
}

bool ps_record_decode(const char bytes[static PS_RECORD_BYTES], struct ps_record *record)
{
    struct serial serial = {{(char *)bytes, PS_RECORD_BYTES}, .is_reading = true}; /* the record is shorter */
    *record = (struct ps_record){0};
    pass_ps_record(&serial, record);
    return !serial.has_failed && record->reported_at >= 0;
}

uint64_t ps_record_tag_of(struct job_id id)
{
    uint8_t digest[crypto_hash_sha256_BYTES];
    uint64_t tag;
    crypto_hash_sha256(digest, (const uint8_t *)&id, sizeof id);
    memcpy(&tag, digest, sizeof tag);
    return tag;
}
