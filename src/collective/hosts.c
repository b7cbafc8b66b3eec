/* Working out how ranks are spread over hosts, and looking it up. */
#include "collective/hosts.h"

#include "base/memory.h"

static bool begins_stretch(const int *widths, int host)
{
    return host == 0 || widths[host] != widths[host - 1];
}

static struct host_layout *hosts_of_widths(const int *widths, int count)
{
    size_t stretches = 0;
    for (int host = 0; host < count; host++)
        stretches += begins_stretch(widths, host);
    struct host_layout *hosts = allocate_zeroed(1, sizeof *hosts + stretches * sizeof(struct stretch));
    hosts->count = count;
    hosts->narrowest = widths[0];
    for (int host = 0, slot = 0; host < count; slot += widths[host++]) {
        hosts->narrowest = (int)min64(hosts->narrowest, widths[host]);
        if (begins_stretch(widths, host))
            hosts->stretches[hosts->stretch_count++] = (struct stretch){host, slot, widths[host]};
    }
    return hosts;
}

/* For ranks in blocks. Only the last host may hold fewer than the others. */
static int subtree_width(const struct host_layout *hosts)
{
    const struct stretch *last = &hosts->stretches[hosts->stretch_count - 1];
    int width = hosts->stretches[0].width;
    bool even = hosts->stretch_count == 1 ||
                (hosts->stretch_count == 2 && last->first_host == hosts->count - 1 && last->width < width);
    return even && !(width & (width - 1)) ? width : 0;
}

struct host_layout *hosts_create(int size, int limit, int (*host_of)(const void *context, int rank),
                                 const void *context)
{
    /* An ordinal is a host's number plus one, or 0 until the host is met. */
    int *ordinals = allocate_zeroed(2 * (size_t)limit, sizeof(int)), *widths = ordinals + limit, count = 0;
    bool in_blocks = true;
    for (int rank = 0; rank < size; rank++) {
        int *ordinal = &ordinals[host_of(context, rank)];
        if (!*ordinal)
            *ordinal = ++count;
        in_blocks &= *ordinal == count;
        widths[*ordinal - 1]++;
    }
    struct host_layout *hosts = hosts_of_widths(widths, count);
    if (in_blocks) {
        hosts->subtree = subtree_width(hosts);
    } else {
        hosts->ranks = allocate(2 * (size_t)size, sizeof(int));
        hosts->slots = hosts->ranks + size;
        for (int rank = 0; rank < size; rank++) {
            int host = ordinals[host_of(context, rank)] - 1;
            hosts->slots[rank] = hosts_first_slot(hosts, host + 1) - widths[host]--;
            hosts->ranks[hosts->slots[rank]] = rank;
        }
    }
    free(ordinals);
    return hosts;
}

void hosts_destroy(struct host_layout *hosts)
{
    if (hosts)
        free(hosts->ranks);
    free(hosts);
}

/* The last stretch that begins at or before both `host` and `slot`. */
static const struct stretch *find_stretch(const struct host_layout *hosts, int host, int slot)
{
    const struct stretch *found = hosts->stretches;
    for (int left = hosts->stretch_count; left > 1; left -= left / 2)
        if (found[left / 2].first_host <= host && found[left / 2].first_slot <= slot)
            found += left / 2;
    return found;
}

int hosts_first_slot(const struct host_layout *hosts, int host)
{
    const struct stretch *stretch = find_stretch(hosts, host, INT32_MAX);
    return stretch->first_slot + (host - stretch->first_host) * stretch->width;
}

int hosts_holding(const struct host_layout *hosts, int slot)
{
    const struct stretch *stretch = find_stretch(hosts, INT32_MAX, slot);
    return stretch->first_host + (slot - stretch->first_slot) / stretch->width;
}
