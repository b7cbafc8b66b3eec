/* Compiling the directory. */
#include "bootstrap/survival/directory.h"

#include "base/memory.h"
#include "base/random.h"

size_t directory_bytes(int size, int host_count)
{
    return sizeof(struct directory) + (size_t)host_count * sizeof(struct host_entry) + (size_t)size * sizeof(uint16_t);
}

struct directory *directory_create(int size, int host_count)
{
    struct directory *directory = allocate_zeroed(1, directory_bytes(size, host_count));
    random_fill(directory->key, sizeof directory->key);
    return directory;
}

void directory_enter(struct directory *directory, int host_count, int host, int rank, const struct rank_entry *entry)
{
    directory->hosts[host] = entry->host;
    directory_ports(directory, host_count)[rank] = (uint16_t)entry->port;
}
