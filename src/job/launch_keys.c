/* The standard's keys that say how a program is to be started. */
#include "job/launch_keys.h"

#include "base/memory.h"
#include "base/text.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

void launch_keys_clear(void)
{
    char **kept = environ;
    for (char **variable = environ; *variable; variable++)
        if (!text_after(*variable, LAUNCH_KEY_PREFIX))
            *kept++ = *variable;
    *kept = NULL;
}

/* Raises `best` to the largest number up to `most` that "A", "A:B" or "A:B:STEP" holds. False for any other text. */
static bool consider_triplet(char *text, int most, int64_t *best)
{
    int64_t numbers[3] = {0, 0, 1};
    int count = 0;
    while (text)
        if (count == 3 || !text_to_integer(text_trim(strsep(&text, ":")), INT_MIN, INT_MAX, &numbers[count++]))
            return false;
    int64_t first = numbers[0], last = count > 1 ? numbers[1] : first, step = numbers[2];
    if (step == 0 || (step > 0 ? last < first : last > first))
        return false;
    last -= (last - first) % step;
    int64_t low = min64(first, last), high = min64(max64(first, last), most);
    if (low <= high)
        *best = max64(*best, high - (high - low) % step);
    return true;
}

char *launch_keys_choose_count(const char *soft, int most, int64_t *count)
{
    char *copy = duplicate_text(soft);
    bool valid = true;
    *count = -1;
    for (char *rest = copy; rest && valid;)
        valid = consider_triplet(strsep(&rest, ","), most, count);
    free(copy);
    return valid ? NULL : format_text("soft is \"%s\", but must be a list such as 1,4:6,8:32:8", soft);
}
