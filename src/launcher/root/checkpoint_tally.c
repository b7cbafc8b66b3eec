/* Sums the hosts' answers. A host that is lost owes none. */
#include "launcher/root/checkpoint_tally.h"

#include "base/memory.h"

void tally_init(struct save_tally *tally, const struct launch *launch)
{
    *tally = (struct save_tally){launch, .hosts = allocate_zeroed((size_t)launch->host_count, sizeof *tally->hosts)};
}

void tally_reset(struct save_tally *tally, bool asks_hosts)
{
    free((char *)tally->sum.text);
    tally->sum = (struct save_news){.text = duplicate_text("")};
    tally->awaited = 0;
    for (struct tally_host *host = tally->hosts; host < tally->hosts + tally->launch->host_count; host++) {
        free(host->reason);
        *host = (struct tally_host){asks_hosts && !host->is_lost, .is_lost = host->is_lost};
        tally->awaited += host->owes_answer;
    }
}

void tally_add_vote(struct save_tally *tally, int vote, const char *text)
{
    if (vote <= tally->sum.vote)
        return;
    free((char *)tally->sum.text);
    tally->sum.vote = vote;
    tally->sum.text = duplicate_text(text);
}

static void add_answer(struct save_tally *tally, const struct save_news *news)
{
    struct save_news *sum = &tally->sum;
    tally_add_vote(tally, news->vote, news->text);
    if (news->round && sum->round && news->round != sum->round)
        tally_add_vote(tally, VOTE_LATER, "the ranks' scripts are not all in the same MPI program");
    sum->round = news->round ? news->round : sum->round;
    sum->stage = (int)max64(sum->stage, news->stage);
    sum->pending = (int)max64(sum->pending, news->pending);
}

bool tally_on_message(struct save_tally *tally, const struct control_message *message)
{
    struct tally_host *host = &tally->hosts[message->host];
    struct save_news news = {0};
    host->is_lost |= message->kind == CONTROL_LOST;
    if (!host->owes_answer || (!host->is_lost && !deserialize(pass_save_news, &news, message->bytes, message->length)))
        return false;
    host->bytes = news.bytes;
    if (news.is_final) {
        add_answer(tally, &news);
    } else if (!host->is_lost) {
        host->pending = news.pending;
        free(host->reason);
        host->reason = duplicate_text(news.text);
        return false;
    }
    host->owes_answer = false;
    return --tally->awaited == 0;
}

void tally_describe(const struct save_tally *tally, bool may_be_silent, char **line)
{
    const struct tally_host *first = NULL, *silent = NULL;
    int64_t pending = 0;
    uint64_t bytes = 0;
    for (const struct tally_host *host = tally->hosts; host < tally->hosts + tally->launch->host_count; host++) {
        bytes += (uint64_t)host->bytes;
        if (!host->owes_answer)
            continue;
        first = first && (first->reason && *first->reason) ? first : host;
        silent = silent || host->reason ? silent : host;
        pending += host->pending;
    }
    if (silent) {
        append_text(line, "; waiting for %s%s", launch_host_name(tally->launch, (int)(silent - tally->hosts)),
                    may_be_silent ? "" : ", which has not answered yet");
    } else if (first) {
        int size = tally->launch->map.size;
        append_text(line, ": %d of %d done", (int)max64(size - pending, 0), size);
        if (bytes >> 20)
            append_text(line, ", %ju MiB so far", (uintmax_t)(bytes >> 20));
        if (*first->reason)
            append_text(line, "; %s", first->reason);
    }
}
