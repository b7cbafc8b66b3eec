/* The CPUs that this process may use, and its cgroup's quota. */
#include "base/cpus.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/settings.h"

#include <errno.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

struct cpu_mask cpus_allowed(void)
{
    struct cpu_mask mask;
    if (sched_getaffinity(0, sizeof mask, mask.sets) != 0)
        die("cannot read which CPUs may be used: %s", strerror(errno));
    return mask;
}

int cpus_count(const struct cpu_mask *mask)
{
    return CPU_COUNT_S(sizeof *mask, mask->sets);
}

void cpus_add(struct cpu_mask *mask, int cpu)
{
    CPU_SET_S((size_t)cpu, sizeof *mask, mask->sets);
}

bool cpus_have(const struct cpu_mask *mask, int cpu)
{
    return CPU_ISSET_S((size_t)cpu, sizeof *mask, mask->sets);
}

/* The number in the given column of a one-line file, or 0 if there is none. */
static double read_number(const char *folder, const char *name, int column)
{
    char *path = format_text("%s/%s", folder, name), line[256] = "", *next = line;
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return 0;
    bool filled = fgets(line, sizeof line, file);
    (void)fclose(file);
    double number = 0;
    for (int i = 0; filled && i <= column; i++)
        number = strtod(next, &next);
    return number;
}

/* A node's folder has a link for each of its CPUs. Its distances are listed in the order of the nodes. */
int cpus_distance(const char *root, const struct cpu_mask *mask, const char *device)
{
    char *home = format_text("%s/sys/devices/system/node/node%d", root, (int)read_number(device, "numa_node", 0));
    char *pattern = format_text("%s/sys/devices/system/node/node*/cpu[0-9]*", root);
    size_t node_at = strlen(pattern) - strlen("*/cpu[0-9]*");
    glob_t links = {0};
    glob(pattern, GLOB_NOSORT, NULL, &links);
    int least = 0;
    for (int i = 0, last_node = -1; (size_t)i < links.gl_pathc; i++) {
        char *rest;
        int node = (int)strtol(links.gl_pathv[i] + node_at, &rest, 10);
        if (node == last_node || !cpus_have(mask, (int)strtol(rest + strlen("/cpu"), NULL, 10)))
            continue;
        int distance = (int)read_number(home, "distance", last_node = node);
        least = least && (!distance || least < distance) ? least : distance;
    }
    globfree(&links);
    free(pattern);
    free(home);
    return least;
}

/* Loading hwloc would take milliseconds. A cache goes by its first CPU. */
struct cpu_locality cpus_locality(const char *root)
{
    unsigned cpu = 0, node = 0;
    getcpu(&cpu, &node);
    char *folder = format_text("%s/sys/devices/system/cpu/cpu%u/cache/index3", root, cpu);
    struct cpu_locality locality = {(int)node, (int)read_number(folder, "shared_cpu_list", 0)};
    free(folder);
    return locality;
}

static double quota_of(const char *folder, bool unified)
{
    double time = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    return time > 0 ? time / read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified) : INFINITY;
}

/* Every ancestor's quota counts. In a container some folders may be missing: its cgroup is mounted as the root. */
static double quota_along(const char *root, const char *group, bool unified)
{
    double least = INFINITY;
    char *folder = format_text("%s/sys/fs/cgroup%s%s", root, unified ? "" : "/cpu", strcmp(group, "/") ? group : "");
    char *below_mount = folder + strlen(root) + strlen(unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (char *end = strchr(folder, '\0'); end; end = strrchr(below_mount, '/')) {
        *end = '\0';
        double quota = quota_of(folder, unified);
        least = quota < least ? quota : least;
    }
    free(folder);
    return least;
}

double cpus_quota(const char *root)
{
    char *path = format_text("%s/proc/self/cgroup", root), *line = NULL;
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return INFINITY;
    double least = INFINITY;
    for (size_t room = 0; getline(&line, &room, file) > 0;) { /* NUMBER:CONTROLLER,...:GROUP */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        bool unified = group && !*controllers;
        while (group && controllers) {
            bool governs_time = strcmp(strsep(&controllers, ","), "cpu") == 0 || unified;
            double quota = governs_time ? quota_along(root, group, unified) : INFINITY;
            least = quota < least ? quota : least;
        }
    }
    free(line);
    (void)fclose(file);
    return least;
}

bool cpus_are_oversubscribed(const struct cpu_mask *allowed, int ranks)
{
    if (settings.oversubscribed != OVERSUBSCRIBED_AUTO)
        return settings.oversubscribed == OVERSUBSCRIBED_YES;
    return ranks > cpus_count(allowed) || ranks > cpus_quota("");
}
