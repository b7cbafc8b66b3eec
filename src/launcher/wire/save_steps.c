/* The wire form of a host's news in a checkpoint. */
#include "launcher/wire/save_steps.h"

#include "job/map.h"

#include <limits.h>

void pass_save_news(struct serial *serial, void *object)
{
    struct save_news *news = object;
    pass_flag(serial, &news->is_final);
    pass_int(serial, &news->pending, 0, RANKS_MAX);
    pass_int(serial, &news->vote, VOTE_YES, VOTE_BROKEN);
    pass_int(serial, &news->stage, STAGE_RESUMED, STAGE_VOTED);
    pass_int(serial, &news->round, 0, INT_MAX);
    pass_int64(serial, &news->bytes);
    pass_text(serial, &news->text);
}
