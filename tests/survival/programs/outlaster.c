/* outlaster FOLDER: rounds of checked messages, collectives and windows, for tests/soak to kill ranks of. The survivors
 * revoke, agree and shrink, until FOLDER/enough exists. Each rank makes FOLDER/ready.RANK once it uses MPI, and at its
 * end prints how many are left, and a digest of all that was agreed. */
#include "survival.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

enum { LONGEST_BITS = 16, LONGEST = 1 << LONGEST_BITS, TURNS = 12, NAP_MICROSECONDS = 2000 };
enum { WENT_WELL = 1, GOES_ON = 2 };

struct turn {
    MPI_Comm comm;
    int rank, size, count, next, previous, root;
    unsigned salt;
};

static unsigned sent[LONGEST], received[LONGEST];

static bool succeeds(int code)
{
    int class = class_of_error(code);
    CHECK(!code || class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED, "an error of class %d", class);
    return !code;
}

static unsigned word_of(const struct turn *turn, int sender, int index)
{
    return turn->salt + 1000003U * (unsigned)sender + 7U * (unsigned)index;
}

static bool has_words_of(const struct turn *turn, const unsigned *words, int sender)
{
    for (int i = 0; i < turn->count; i++)
        CHECK_EQUAL(words[i], word_of(turn, sender, i));
    return true;
}

static bool exchange(const struct turn *turn)
{
    return succeeds(MPI_Sendrecv(sent, turn->count, MPI_UNSIGNED, turn->next, 0, received, turn->count, MPI_UNSIGNED,
                                 turn->previous, 0, turn->comm, MPI_STATUS_IGNORE)) &&
           has_words_of(turn, received, turn->previous);
}

static bool broadcast(const struct turn *turn)
{
    unsigned *words = turn->rank == turn->root ? sent : received;
    return succeeds(MPI_Bcast(words, turn->count, MPI_UNSIGNED, turn->root, turn->comm)) &&
           has_words_of(turn, words, turn->root);
}

static bool sum(const struct turn *turn)
{
    MPI_Request request;
    if (turn->salt % 3
            ? !succeeds(MPI_Allreduce(sent, received, turn->count, MPI_UNSIGNED, MPI_SUM, turn->comm))
            : !succeeds(MPI_Iallreduce(sent, received, turn->count, MPI_UNSIGNED, MPI_SUM, turn->comm, &request)) ||
                  !succeeds(MPI_Wait(&request, MPI_STATUS_IGNORE)))
        return false;
    for (int i = 0; i < turn->count; i++) {
        unsigned due = 0;
        for (int sender = 0; sender < turn->size; sender++)
            due += word_of(turn, sender, i);
        CHECK_EQUAL(received[i], due);
    }
    return true;
}

static bool transpose(const struct turn *turn)
{
    int block = turn->count / turn->size;
    if (!succeeds(MPI_Alltoall(sent, block, MPI_UNSIGNED, received, block, MPI_UNSIGNED, turn->comm)))
        return false;
    for (int i = 0; i < block * turn->size; i++)
        CHECK_EQUAL(received[i], word_of(turn, i / block, turn->rank * block + i % block));
    return true;
}

/* Puts between fences, and reads the same back under a lock. */
static bool use_window(const struct turn *turn)
{
    MPI_Win window;
    static unsigned own[LONGEST];
    unsigned *base = own;
    if (!succeeds(turn->salt % 2 ? MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, turn->comm, &base, &window)
                                 : MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, turn->comm, &window)))
        return false;
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    bool went_well =
        succeeds(MPI_Win_fence(0, window)) &&
        succeeds(MPI_Put(sent, turn->count, MPI_UNSIGNED, turn->next, 0, turn->count, MPI_UNSIGNED, window)) &&
        succeeds(MPI_Win_fence(MPI_MODE_NOSUCCEED, window)) && has_words_of(turn, base, turn->previous) &&
        succeeds(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, turn->root, 0, window)) &&
        succeeds(MPI_Get(received, turn->count, MPI_UNSIGNED, turn->root, 0, turn->count, MPI_UNSIGNED, window)) &&
        succeeds(MPI_Win_unlock(turn->root, window)) &&
        has_words_of(turn, received, (turn->root + turn->size - turn->rank + turn->previous) % turn->size);
    return succeeds(MPI_Win_free(&window)) && went_well;
}

/* Ranks that fail in different turns draw different amounts, so each round has a generator of its own. */
static bool play_round(MPI_Comm comm, uint64_t state)
{
    static bool (*const plays[])(const struct turn *turn) = {exchange, exchange,  broadcast, sum,
                                                             sum,      transpose, use_window};
    struct turn turn = {.comm = comm};
    MPI_Comm_rank(comm, &turn.rank);
    MPI_Comm_size(comm, &turn.size);
    for (int number = 0; number < TURNS; number++) {
        int shift = (int)(random_next(&state) % (uint64_t)turn.size);
        uint64_t limit = 2U << random_next(&state) % LONGEST_BITS;
        turn.next = (turn.rank + shift) % turn.size;
        turn.previous = (turn.rank + turn.size - shift) % turn.size;
        turn.root = (int)(random_next(&state) % (uint64_t)turn.size);
        turn.count = 1 + (int)(random_next(&state) % limit);
        turn.salt = (unsigned)random_next(&state);
        for (int i = 0; i < turn.count; i++)
            sent[i] = word_of(&turn, turn.rank, i);
        memset(received, 0, (size_t)turn.count * sizeof *received);
        if (!plays[random_next(&state) % LENGTH(plays)](&turn))
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    char name[32];
    MPI_Comm comm = MPI_COMM_WORLD;
    int rank, size;
    CHECK(argc == 2 && chdir(argv[1]) == 0, "no folder");
    test_start();
    return_errors();
    (void)snprintf(name, sizeof name, "ready.%d", world_rank);
    close(creat(name, 0600));
    renew(&comm, &rank, &size);
    uint64_t digest = 0;
    for (int flags = GOES_ON; flags != WENT_WELL;) {
        flags = play_round(comm, random_next(&random_state)) ? WENT_WELL : 0;
        if (!flags)
            MPIX_Comm_revoke(comm);
        flags |= access("enough", F_OK) == 0 ? 0 : GOES_ON;
        if (!succeeds(MPIX_Comm_agree(comm, &flags)) || !(flags & WENT_WELL)) {
            renew(&comm, &rank, &size);
            flags &= ~WENT_WELL;
        } else if (flags & GOES_ON && random_state % 4 == 0) {
            sleep_microseconds(NAP_MICROSECONDS);
        }
        digest ^= (uint64_t)size << 8 | (uint64_t)flags;
        digest = random_next(&digest);
    }
    MPI_Comm_free(&comm);
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);
    dprintf(STDOUT_FILENO, "done %d %d %" PRIx64 "\n", world_rank, size, digest);
    return 0;
}
