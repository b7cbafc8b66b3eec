/* Info objects against a plain table, their limits, and MPI_INFO_ENV.
 * ranks: 2
 */
#include "check.h"

#include <string.h>

enum { KEYS = 20 };

static int first_set[KEYS]; /* in which round */

static const char *value_of(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK_EQUAL(room, found ? strlen(value) + 1 : sizeof value);
    return found ? value : "absent";
}

#define CHECK_VALUE(info, key, expected) \
    CHECK(strcmp(value_of(info, key), expected) == 0, "%s is \"%s\"", key, value_of(info, key))

static void check_contents(MPI_Info info, char values[KEYS][16])
{
    int count, unlisted = 0, last = -1;
    for (int i = 0; i < KEYS; i++) {
        char key[] = {(char)('a' + i), '\0'};
        CHECK_VALUE(info, key, *values[i] ? values[i] : "absent");
        unlisted |= (*values[i] != '\0') << i;
    }
    MPI_Info_get_nkeys(info, &count);
    for (int n = 0; n < count; n++) {
        char key[MPI_MAX_INFO_KEY + 1];
        MPI_Info_get_nthkey(info, n, key);
        unlisted ^= 1 << (key[0] - 'a');
        CHECK(first_set[key[0] - 'a'] > last, "key %d is out of order", n);
        last = first_set[key[0] - 'a'];
    }
    CHECK_EQUAL(unlisted, 0);
}

static void random_changes(void)
{
    char values[KEYS][16] = {""};
    MPI_Info info, copy;
    MPI_Info_create(&info);
    for (int round = 0; round < scaled(1000); round++) {
        int i = random_below(KEYS);
        char key[] = {(char)('a' + i), '\0'};
        if (random_below(2)) {
            first_set[i] = *values[i] ? first_set[i] : round;
            (void)snprintf(values[i], sizeof values[i], "%d", round);
            MPI_Info_set(info, key, values[i]);
        } else if (*values[i]) {
            MPI_Info_delete(info, key);
            *values[i] = '\0';
        }
        if (random_below(10) == 0) {
            MPI_Info_dup(info, &copy);
            MPI_Info_free(&info);
            info = copy;
        }
        check_contents(info, values);
    }
    MPI_Info_free(&info);
}

static void limits(void)
{
    MPI_Info info;
    char text[MPI_MAX_INFO_VAL + 2] = "", cut[] = "....";
    int length = 0, found;
    MPI_Info_create(&info);
    memset(text, 'x', sizeof text - 1);
    CHECK_ERROR(MPI_Info_set(info, text, "v"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "", "v"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "k", text), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_delete(info, "k"), MPI_ERR_INFO_NOKEY);
    CHECK_ERROR(MPI_Info_get_nthkey(info, 0, text), MPI_ERR_ARG);
    MPI_Info_set(info, "k", text + 1);
    MPI_Info_get_string(info, "k", &length, NULL, &found);
    CHECK_EQUAL(length, MPI_MAX_INFO_VAL + 1);
    MPI_Info_get_valuelen(info, "k", &length, &found);
    CHECK_EQUAL(length, MPI_MAX_INFO_VAL);
    MPI_Info_get_string(info, "k", &(int){2}, cut, &found);
    CHECK(memcmp(cut, "x\0..", 4) == 0, "the value is \"%s\"", cut);
    MPI_Info_get(info, "k", 2, cut, &found);
    CHECK(memcmp(cut, "xx\0.", 4) == 0, "the value is \"%s\"", cut);
    MPI_Info_free(&info);
    CHECK_ERROR(MPI_Info_free(&(MPI_Info){MPI_INFO_ENV}), MPI_ERR_INFO);
}

int main(int argc, char *argv[])
{
    MPI_Info info;
    random_changes();
    MPI_Info_create_env(3, (char *[]){"solver", "-n", "7"}, &info);
    CHECK_VALUE(info, "command", "solver");
    CHECK_VALUE(info, "argv", "-n 7");

    test_start();
    CHECK_EQUAL(strtol(value_of(info, "maxprocs"), NULL, 10), world_size);
    MPI_Info_free(&info);
    return_errors();
    limits();
    CHECK_VALUE(MPI_INFO_ENV, "command", argv[0]);
    CHECK_VALUE(MPI_INFO_ENV, "argv", argc > 1 ? argv[1] : "absent");
    CHECK_VALUE(MPI_INFO_ENV, "thread_level", "MPI_THREAD_SINGLE");
    CHECK_EQUAL(strtol(value_of(MPI_INFO_ENV, "maxprocs"), NULL, 10), world_size);
    int status = test_finish();
    random_changes();
    return status;
}
