/* Which slots the first job and all that descend from it have taken. Spawned jobs choose theirs one at a time. */
#include "launcher/root/slot_ledger.h"

#include "base/list.h"
#include "base/text.h"
#include "launcher/plan/spawn_context.h"
#include "launcher/wire/loop.h"

/* A program may spawn again as soon as its workers have disconnected. They get this long to exit and free their slots.
 */
enum { EXIT_GRACE_MS = 250 };

struct slot_claim {
    struct list link;
    char *route;
    int wanted;
    struct hosts hosts;
};

static const struct plan *plan;
static void (*send_offer)(struct control_message message);
static int *ended;         /* the first job's ranks, on each of its hosts */
static struct hosts added; /* or lost, and then `excluded` */
static struct list waiting = LIST_EMPTY(waiting), holding = LIST_EMPTY(holding);
static bool has_offered; /* to the first that waits */
static struct event *grace;

static int64_t count_free(const struct hosts *hosts)
{
    int64_t slots = 0;
    for (int i = 0; i < hosts->count; i++)
        slots += hosts->items[i]->excluded ? 0 : max64(hosts->items[i]->slots - hosts->items[i]->used, 0);
    return slots;
}

/* The hosts as they are without the spawned jobs. */
static struct spawn_context own_context(void)
{
    struct spawn_context context = {0};
    deserialize(pass_spawn_context, &context, plan->spawn_context.bytes, plan->spawn_context.length);
    for (int i = 0; i < plan->host_count; i++) {
        struct host *host = ended[i] ? hosts_find(&context.hosts, plan->hosts[i].name) : NULL;
        if (host)
            host->used = (int)max64(host->used - ended[i], 0);
    }
    for (int i = 0; i < added.count; i++) {
        struct host *host = hosts_intern(&context.hosts, added.items[i]);
        host->slots = added.items[i]->slots;
        host->excluded |= added.items[i]->excluded;
    }
    return context;
}

static void make_offer(bool may_wait)
{
    if (has_offered || list_is_empty(&waiting))
        return;
    const struct slot_claim *first = CONTAINER_OF(waiting.next, struct slot_claim, link);
    struct spawn_context context = own_context();
    struct hosts *hosts = &context.hosts;
    may_wait &= first->wanted <= count_free(hosts) && hosts->count &&
                (hosts->count > 1 || hosts->items[0]->max_slots < RANKS_MAX);
    LIST_FOR_EACH(link, &holding) {
        const struct hosts *taken = &CONTAINER_OF(link, struct slot_claim, link)->hosts;
        for (int i = 0; i < taken->count; i++) {
            struct host outside = {.name = taken->items[i]->name, .slots = 1, .max_slots = RANKS_MAX, .excluded = true};
            struct host *host = hosts_intern(hosts, &outside);
            host->used = (int)min64(host->used + taken->items[i]->used, RANKS_MAX);
        }
    }
    if (!may_wait || first->wanted <= count_free(hosts)) {
        has_offered = true;
        event_del(grace);
        struct blob payload = serialize(pass_spawn_context, &context), all = slot_route_join(first->route, payload);
        send_offer((struct control_message){CONTROL_SLOTS_OFFERED, .bytes = all.bytes, .length = all.length});
        free(all.bytes);
        free(payload.bytes);
    } else if (!evtimer_pending(grace, NULL)) {
        loop_set_timer(grace, EXIT_GRACE_MS);
    }
    hosts_clear(hosts);
}

static void on_grace_over(int descriptor UNUSED, short what UNUSED, void *argument UNUSED)
{
    make_offer(false);
}

static void drop_claims(struct list *claims, const char *route)
{
    for (struct list *link = claims->next, *next; link != claims; link = next) {
        next = link->next;
        struct slot_claim *claim = CONTAINER_OF(link, struct slot_claim, link);
        if (!text_after(claim->route, route))
            continue;
        has_offered &= link != waiting.next;
        list_remove(link);
        hosts_clear(&claim->hosts);
        free(claim->route);
        free(claim);
    }
}

static struct slot_claim *find_claim(struct list *claims, const char *route)
{
    LIST_FOR_EACH(link, claims)
        if (strcmp(CONTAINER_OF(link, struct slot_claim, link)->route, route) == 0)
            return CONTAINER_OF(link, struct slot_claim, link);
    return NULL;
}

static void add_hosts(struct blob payload)
{
    struct hosts hosts = {0};
    bool is_whole = deserialize(pass_hosts, &hosts, payload.bytes, payload.length);
    for (int i = 0; is_whole && i < hosts.count; i++) {
        struct host *host = hosts_intern(&added, hosts.items[i]);
        host->slots = hosts.items[i]->slots;
        host->excluded = hosts.items[i]->excluded;
    }
    hosts_clear(&hosts);
}

static void exclude(const char *name)
{
    hosts_intern(&added, &(struct host){.name = (char *)name, .slots = 1, .max_slots = RANKS_MAX})->excluded = true;
}

void slot_ledger_on_message(const struct control_message *message)
{
    struct blob payload;
    if (!slot_route_payload(message, &payload))
        return;
    const char *route = message->bytes;
    int64_t number = 0;
    bool has_number =
        payload.length && !payload.bytes[payload.length - 1] && text_to_integer(payload.bytes, 0, INT_MAX, &number);
    struct slot_claim *claim =
        find_claim(message->value == SLOT_FREED || message->value == SLOTS_LOST ? &holding : &waiting, route);
    if (message->value == SLOTS_WANTED) {
        claim =
            duplicate(&(struct slot_claim){.route = duplicate_text(route), .wanted = (int)number}, 1, sizeof *claim);
        list_append(&waiting, &claim->link);
    } else if (message->value == SLOTS_TAKEN && claim) {
        has_offered &= &claim->link != waiting.next;
        deserialize(pass_hosts, &claim->hosts, payload.bytes, payload.length);
        list_remove(&claim->link);
        list_append(&holding, &claim->link);
    } else if (message->value == SLOT_FREED && claim && has_number && number < claim->hosts.count) {
        claim->hosts.items[number]->used -= claim->hosts.items[number]->used > 0;
    } else if (message->value == SLOTS_LOST && claim && has_number && number < claim->hosts.count) {
        exclude(claim->hosts.items[number]->name);
    } else if (message->value == SLOTS_LOST && !*route && has_number && number < plan->host_count) {
        exclude(plan->hosts[number].name);
    } else if (message->value == SLOTS_ADDED) {
        add_hosts(payload);
    } else if (message->value == SLOTS_ENDED) {
        drop_claims(&waiting, route);
        drop_claims(&holding, route);
    }
    make_offer(true);
}

void slot_ledger_free_own(int host)
{
    ended[host]++;
}

void slot_ledger_open(const struct plan *first, void (*offer)(struct control_message message))
{
    plan = first;
    send_offer = offer;
    ended = allocate_zeroed((size_t)plan->host_count, sizeof *ended);
    grace = evtimer_new(loop, on_grace_over, NULL);
}
