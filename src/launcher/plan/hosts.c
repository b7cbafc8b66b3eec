/* Lists of hosts with their slots, from a host file or from -host, in Hydra's or Open MPI's syntax. */
#include "launcher/plan/hosts.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/text.h"
#include "launcher/plan/plan.h"

#include <arpa/inet.h>
#include <search.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static int compare_names(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    return a->here || b->here ? a->here - b->here : strcasecmp(a->name, b->name);
}

struct host *hosts_find(const struct hosts *hosts, const char *name)
{
    struct host key = {.name = (char *)name, .here = own_names_have(name)};
    struct host **found = tfind(&key, &hosts->by_name, compare_names);
    return found ? *found : NULL;
}

struct host *hosts_intern(struct hosts *hosts, const struct host *model)
{
    struct host *host = hosts_find(hosts, model->name);
    if (host)
        return host;
    host = duplicate(model, 1, sizeof *host);
    host->name = duplicate_text(model->name);
    host->user = model->user ? duplicate_text(model->user) : NULL;
    host->binding = model->binding ? duplicate_text(model->binding) : NULL;
    host->here = own_names_have(host->name);
    host->index = hosts->count;
    if ((hosts->count & (hosts->count - 1)) == 0)
        hosts->items = reallocate(hosts->items, 2 * (size_t)hosts->count + 1, sizeof *hosts->items);
    hosts->items[hosts->count++] = host;
    if (!tsearch(host, &hosts->by_name, compare_names))
        die_of_memory("the list of hosts");
    return host;
}

static void free_host(void *item)
{
    struct host *host = item;
    free(host->name);
    free(host->user);
    free(host->binding);
    free(host);
}

void hosts_clear(struct hosts *hosts)
{
    tdestroy(hosts->by_name, free_host);
    free(hosts->items);
    free(hosts->mentions);
    *hosts = (struct hosts){0};
}

static void mention(struct hosts *hosts, const struct host *host, int slots)
{
    if ((hosts->mention_count & (hosts->mention_count - 1)) == 0)
        hosts->mentions = reallocate(hosts->mentions, 2 * (size_t)hosts->mention_count + 1, sizeof *hosts->mentions);
    hosts->mentions[hosts->mention_count++] = (struct host_slots){host->index, slots};
}

static char *add(struct hosts *hosts, const struct host *entry)
{
    int known = hosts->count;
    struct host *host = hosts_intern(hosts, entry);
    mention(hosts, host, entry->slots);
    if (hosts->count > known)
        return NULL;
    host->excluded |= entry->excluded;
    if (host->excluded)
        return NULL;
    if ((entry->user && host->user && strcmp(entry->user, host->user) != 0) ||
        (entry->port && host->port && entry->port != host->port))
        return format_text("%s has been named before with another user or port", entry->name);
    if (entry->user && !host->user)
        host->user = duplicate_text(entry->user);
    if (entry->binding && !host->binding)
        host->binding = duplicate_text(entry->binding);
    host->port = host->port ? host->port : entry->port;
    host->slots = (int)min64(host->slots + entry->slots, RANKS_MAX);
    host->max_slots = (int)min64(host->max_slots + entry->max_slots, RANKS_MAX);
    host->counted = true;
    return NULL;
}

/* A leading dash would be taken for an option of the remote command. */
static bool is_name(const char *text, const char *letters)
{
    size_t length = strspn(text, letters);
    return length > 0 && length <= HOST_NAME_LENGTH_MAX && !text[length] && *text != '-';
}

static bool is_ipv6(const char *text)
{
    struct in6_addr address;
    char *without_zone = format_text("%.*s", (int)strcspn(text, "%"), text);
    bool valid = inet_pton(AF_INET6, without_zone, &address) == 1 && is_name(text, NAME_LETTERS ":%");
    free(without_zone);
    return valid;
}

static char *set_user(struct host *entry, char *user)
{
    entry->user = user;
    return is_name(user, NAME_LETTERS "@\\$") ? NULL : format_text("'%.80s' is not a user's name", user);
}

/* Returns what follows the colon after the name, or NULL. An IPv6 address needs brackets before a count. */
static char *split_count(char **name)
{
    char *bracket = **name == '[' ? strchr(*name, ']') : NULL;
    if (bracket && (!bracket[1] || bracket[1] == ':')) {
        ++*name;
        *bracket = '\0';
        return bracket[1] ? bracket + 2 : NULL;
    }
    char *colon = strchr(*name, ':');
    if (!colon || is_ipv6(*name))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

/* [^][USER@]NAME[:COUNT]. The entry's texts point into `word`. */
static char *parse_entry(char *word, struct host *entry)
{
    *entry = (struct host){.slots = 1, .max_slots = RANKS_MAX, .excluded = *word == '^'};
    word += entry->excluded;
    char *at = strrchr(word, '@');
    entry->name = at ? at + 1 : word;
    char *count = split_count(&entry->name);
    if (!is_name(entry->name + (*entry->name == '+'), NAME_LETTERS) && !is_ipv6(entry->name))
        return format_text("'%.80s' is not a host's name or address", entry->name);
    entry->counted = count && strcmp(count, "*") != 0 && strcasecmp(count, "auto") != 0;
    char *problem =
        entry->counted ? text_parse_number("the count after ':'", count, 0, RANKS_MAX, &entry->slots) : NULL;
    if (problem || !at)
        return problem;
    *at = '\0';
    return set_user(entry, word);
}

char *hosts_add_slots(struct hosts *hosts, const char *name, int slots)
{
    if (!is_name(name, NAME_LETTERS))
        return format_text("'%.80s' is not a host's name", name);
    return add(hosts, &(struct host){.name = (char *)name, .slots = slots, .max_slots = RANKS_MAX, .counted = true});
}

static struct {
    const struct hosts *granted;
    void *by_first_label;
    bool strict;
} bounds;

static int compare_first_labels(const void *left, const void *right)
{
    size_t a = strcspn(left, "."), b = strcspn(right, ".");
    return a == b ? strncasecmp(left, right, a) : a < b ? -1 : 1;
}

void hosts_confine(const struct hosts *granted, bool strictly)
{
    bounds.granted = granted;
    bounds.strict = strictly;
    for (int i = 0; i < granted->count; i++)
        if (!tsearch(granted->items[i]->name, &bounds.by_first_label, compare_first_labels))
            die_of_memory("the list of hosts");
}

static char *take_granted_name(struct host *entry)
{
    const struct host *same = hosts_find(bounds.granted, entry->name);
    char **similar = tfind(entry->name, &bounds.by_first_label, compare_first_labels);
    if (same)
        entry->name = same->name;
    else if (similar && (name_is_short_for(entry->name, *similar) || name_is_short_for(*similar, entry->name)))
        entry->name = *similar;
    else if (bounds.strict && !entry->excluded && !own_names_have(entry->name))
        return format_text("the scheduler has not given %s to this job, whose first host is %s; leave it out, or "
                           "reach it with --set remote_command=ssh",
                           entry->name, bounds.granted->items[0]->name);
    return NULL;
}

/* Turns +nN into a name, and fills in what the pool knows about the host. */
static char *complete(struct host *entry, const struct hosts *pool)
{
    char *problem = bounds.granted && *entry->name != '+' ? take_granted_name(entry) : NULL;
    if (problem)
        return problem;
    const struct host *known = hosts_find(pool, entry->name);
    if (*entry->name == '+') {
        int64_t index;
        if (!strchr("nN", entry->name[1]) || !text_to_integer(entry->name + 2, 0, pool->count - 1, &index))
            return format_text("'%s' is not one of the %d hosts of an earlier host file, which count from +n0",
                               entry->name, pool->count);
        known = pool->items[index];
        entry->name = known->name;
    }
    if (!known)
        return NULL;
    entry->user = entry->user ? entry->user : known->user;
    entry->binding = entry->binding ? entry->binding : known->binding;
    entry->port = entry->port ? entry->port : known->port;
    entry->max_slots = (int)min64(entry->max_slots, known->max_slots);
    if (!entry->counted)
        entry->slots = known->slots;
    entry->counted |= known->counted;
    return NULL;
}

/* +e is every host of the pool that is still free, and +e:N the first N of them. */
static char *add_empty(struct hosts *hosts, const struct host *entry, const struct hosts *pool)
{
    int wanted = entry->counted ? entry->slots : pool->count, found = 0;
    for (int i = 0; i < pool->count && found < wanted; i++)
        if (!pool->items[i]->used && !hosts_find(hosts, pool->items[i]->name)) {
            mention(hosts, hosts_intern(hosts, pool->items[i]), pool->items[i]->slots);
            found++;
        }
    if (found == 0 || (entry->counted && found < wanted))
        return format_text("+e asks for more hosts than the %d that an earlier host file has left unused", found);
    return NULL;
}

static char *add_entry(struct hosts *hosts, struct host *entry, const struct hosts *pool)
{
    if (strcasecmp(entry->name, "+e") == 0)
        return add_empty(hosts, entry, pool);
    char *problem = complete(entry, pool);
    return problem ? problem : add(hosts, entry);
}

/* A list that only excludes hosts means the rest of the pool. */
static void drop_excluded(struct hosts *hosts, const struct hosts *pool)
{
    struct hosts kept = {0};
    bool only_excludes = hosts->count > 0;
    for (int i = 0; i < hosts->count; i++)
        only_excludes &= hosts->items[i]->excluded;
    const struct hosts *source = only_excludes ? pool : hosts;
    for (int i = 0; i < source->count; i++) {
        const struct host *named = hosts_find(hosts, source->items[i]->name);
        if (!named || !named->excluded)
            hosts_intern(&kept, source->items[i]);
    }
    for (int i = 0; i < source->mention_count; i++) {
        const struct host *host = hosts_find(&kept, source->items[source->mentions[i].host]->name);
        if (host)
            mention(&kept, host, source->mentions[i].count);
    }
    hosts_clear(hosts);
    *hosts = kept;
}

char *hosts_parse_list(struct hosts *hosts, const char *text, const struct hosts *pool)
{
    char *copy = duplicate_text(text), *rest = copy, *problem = NULL;
    for (char *word; !problem && (word = lines_next_word(&rest, ", \t\r\n"));) {
        struct host entry;
        problem = parse_entry(word, &entry);
        problem = problem ? problem : add_entry(hosts, &entry, pool);
    }
    free(copy);
    drop_excluded(hosts, pool);
    return problem || hosts->count ? problem : format_text("the list '%s' leaves no host", text);
}

char *hosts_parse_one(struct hosts *hosts, char *word, const struct hosts *pool, struct host **host)
{
    struct host entry;
    char *problem = parse_entry(word, &entry);
    problem = problem ? problem : complete(&entry, pool);
    if (!problem)
        *host = hosts_intern(hosts, &entry);
    return problem;
}

struct host_file {
    struct hosts *hosts;
    const struct hosts *pool;
    bool in_comment, has_warned;
};

static void blank_comments(char *line, bool *in_comment)
{
    for (; *line; line++) {
        if (!*in_comment && (*line == '#' || strncmp(line, "//", 2) == 0)) {
            *line = '\0';
            return;
        }
        if (strncmp(line, *in_comment ? "*/" : "/*", 2) == 0) {
            *in_comment = !*in_comment;
            *line++ = ' ';
            *line = ' ';
        } else if (*in_comment) {
            *line = ' ';
        }
    }
}

static char *parse_field(struct host_file *file, struct host *entry, const char *key, char *value)
{
    if (text_is_among(key, "slots cpu count")) {
        entry->counted = true;
        return text_parse_number(key, value, 0, RANKS_MAX, &entry->slots);
    }
    if (text_is_among(key, "max_slots max-slots slots_max slots-max"))
        return text_parse_number(key, value, 1, RANKS_MAX, &entry->max_slots);
    if (text_is_among(key, "port"))
        return text_parse_number(key, value, 1, UINT16_MAX, &entry->port);
    if (text_is_among(key, "user username"))
        return set_user(entry, value);
    if (text_is_among(key, "binding")) {
        entry->binding = lines_value(value);
        return NULL;
    }
    if (!text_is_among(key, "ifhn"))
        return format_text("'%.80s' is not slots=, max_slots=, user=, port= or binding=, and a line names one host",
                           key);
    if (!file->has_warned)
        report("ifhn= in a host file has no effect: ranks find an address that works, and -iface chooses a network");
    file->has_warned = true;
    return NULL;
}

static char *take_line(char *line, void *context)
{
    struct host_file *file = context;
    blank_comments(line, &file->in_comment);
    char *word = lines_next_word(&line, " \t");
    if (!word)
        return NULL;
    struct host entry;
    char *problem = parse_entry(word, &entry);
    for (char *key; !problem && (key = lines_next_word(&line, " \t="));) {
        line += strspn(line, " \t=");
        char *value = lines_next_word(&line, " \t");
        problem = parse_field(file, &entry, key, value ? value : line);
    }
    if (problem)
        return problem;
    if (entry.port)
        own_names_keep_apart(entry.name);
    if (!entry.counted && entry.max_slots < RANKS_MAX) {
        entry.counted = true;
        entry.slots = entry.max_slots;
    }
    if (entry.slots > entry.max_slots)
        return format_text("slots=%d is more than max_slots=%d", entry.slots, entry.max_slots);
    return add_entry(file->hosts, &entry, file->pool);
}

char *hosts_read_file(struct hosts *hosts, const char *path, const struct hosts *pool)
{
    struct host_file file = {.hosts = hosts, .pool = pool};
    char *problem = lines_read(path, take_line, &file);
    if (!problem && file.in_comment)
        return format_text("%s ends inside a comment that starts with /*", path);
    drop_excluded(hosts, pool);
    return problem || hosts->count ? problem : format_text("the host file %s names no host to run on", path);
}
