/* resilient_heat [CELLS [STEPS [RANK...]]]: heat spreads over a square plate, and the answer is the same whichever
 * ranks die. Run it with `mpiexec --with-ft ulfm`. The ranks that are listed kill themselves half way.
 *
 * Each rank owns a strip of rows. Every few steps it saves the strip, and gives the next rank a copy. After a death the
 * survivors spawn a replacement, which gets that copy, and all go back to the step that was saved. */
#include <mpi.h>

#include <inttypes.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HOT = 100, MOST_CELLS = 10000, STEPS_PER_SAVE = 50, MOST_ATTEMPTS = 100, NEWCOMER = -1 };

static int cells, steps;
static int strips, strip = NEWCOMER; /* how many there are, and which is this process's */
static MPI_Comm team;                /* one process for each strip, in any order */
static int *owners;                  /* each strip's rank in the team */

/* A field has room for the largest strip, with a halo one cell wide around it. */
static int width, field_size;
static double *now, *next;
static double *saved, *kept; /* at saved_step: this strip, and the one before it */
static int saved_step;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        perror("resilient_heat");
        exit(1);
    }
    return memory;
}

static void swap(double **one, double **other)
{
    double *first = *one;
    *one = *other;
    *other = first;
}

static int first_row(int of_strip)
{
    return cells * of_strip / strips;
}

static int row_count(void)
{
    return first_row(strip + 1) - first_row(strip);
}

static double *row(double *field, int index)
{
    return &field[(size_t)(index + 1) * width + 1];
}

/* Copies go round a ring. */
static int before(int of_strip)
{
    return (of_strip + strips - 1) % strips;
}

static int after(int of_strip)
{
    return (of_strip + 1) % strips;
}

static void make_fields(void)
{
    width = cells + 2;
    field_size = (cells / strips + 3) * width;
    owners = allocate(strips, sizeof *owners);
    now = allocate(field_size, sizeof *now);
    next = allocate(field_size, sizeof *next);
    saved = allocate(field_size, sizeof *saved);
    kept = allocate(field_size, sizeof *kept);
}

/* Whether a phase has gone well everywhere; all survivors get the same answer. Revoking frees those that wait for a
 * rank which has given up. */
static bool all_succeeded(MPI_Comm comm, int error)
{
    int is_well = !error;
    if (error)
        MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &is_well) == MPI_SUCCESS && is_well;
}

static int shift(const double *out, int to, double *in, int from, int count, MPI_Comm comm)
{
    return MPI_Sendrecv(out, count, MPI_DOUBLE, to, 0, in, count, MPI_DOUBLE, from, 0, comm, MPI_STATUS_IGNORE);
}

static int take_step(void)
{
    int rows = row_count();
    int north = strip > 0 ? owners[strip - 1] : MPI_PROC_NULL;
    int south = strip < strips - 1 ? owners[strip + 1] : MPI_PROC_NULL;
    for (int j = 0; j < cells; j++) { /* the plate's edges, unless a neighbour says otherwise */
        row(now, -1)[j] = HOT;
        row(now, rows)[j] = 0;
    }
    int error = shift(row(now, 0), north, row(now, rows), south, cells, team);
    if (!error)
        error = shift(row(now, rows - 1), south, row(now, -1), north, cells, team);
    for (int i = 0; i < rows; i++) {
        const double *above = row(now, i - 1), *here = row(now, i), *below = row(now, i + 1);
        for (int j = 0; j < cells; j++)
            row(next, i)[j] = 0.2 * (here[j] + above[j] + below[j] + here[j - 1] + here[j + 1]);
    }
    swap(&now, &next);
    return error;
}

/* Goes from one save to the next. The old save stays until all agree that the new one is whole. */
static bool advance(void)
{
    int error = MPI_SUCCESS, count = steps - saved_step < STEPS_PER_SAVE ? steps - saved_step : STEPS_PER_SAVE;
    memcpy(now, saved, field_size * sizeof *now);
    for (int i = 0; i < count && !error; i++)
        error = take_step();
    if (!error)
        error = shift(now, owners[after(strip)], next, owners[before(strip)], field_size, team);
    if (!all_succeeded(team, error)) {
        memset(next, 0, field_size * sizeof *next); /* a failed receive leaves anything in its buffer */
        return false;
    }
    swap(&saved, &now);
    swap(&kept, &next);
    saved_step += count;
    return true;
}

/* Gives each newcomer a vacant strip, with that strip's save and the copy that it is to keep. If a strip has died
 * together with its copy, `*step` is 0. */
static int restore(MPI_Comm merged, int (*members)[2], int *step)
{
    int rank, vacant = 0;
    MPI_Comm_rank(merged, &rank);
    for (int i = 0; i < strips; i++)
        owners[i] = NEWCOMER;
    for (int i = 0; i < strips; i++) { /* the survivors come first */
        if (members[i][0] != NEWCOMER) {
            owners[members[i][0]] = i;
            continue;
        }
        while (owners[vacant] != NEWCOMER)
            vacant++;
        owners[vacant] = i;
        strip = i == rank ? vacant : strip;
    }

    *step = members[0][1];
    for (int i = 0; i < strips; i++)
        if (members[owners[i]][0] == NEWCOMER && members[owners[after(i)]][0] == NEWCOMER)
            *step = 0;
    if (*step == 0)
        return MPI_SUCCESS;

    int left = owners[before(strip)], right = owners[after(strip)], nobody = MPI_PROC_NULL;
    bool is_new = members[rank][0] == NEWCOMER;
    int error = shift(kept, members[left][0] == NEWCOMER ? left : nobody, is_new ? saved : next,
                      is_new ? right : nobody, field_size, merged);
    if (!error)
        error = shift(saved, members[right][0] == NEWCOMER ? right : nobody, kept, is_new ? left : nobody, field_size,
                      merged);
    return error;
}

/* A newcomer that cannot join has nothing to lose. To the others it is one more death. */
static void withdraw(void)
{
    MPI_Abort(MPI_COMM_SELF, 1);
}

/* What survivors and newcomers do together. If it succeeds, `merged` is the team. */
static bool regroup(MPI_Comm merged)
{
    int step = 0, (*members)[2] = allocate(strips, sizeof *members);
    int error = MPI_Allgather((int[]){strip, saved_step}, 2, MPI_INT, members, 2, MPI_INT, merged);
    if (error && strip == NEWCOMER) /* it cannot agree, since some survivors may lack this communicator */
        withdraw();
    if (!error)
        error = restore(merged, members, &step);
    free(members);
    if (!all_succeeded(merged, error))
        return false;
    saved_step = step;
    if (step == 0)
        memset(saved, 0, field_size * sizeof *saved);
    if (strip == 0)
        printf("The team is whole again, and goes on from step %d.\n", step);
    return true;
}

static void discard(MPI_Comm *comm)
{
    if (*comm != MPI_COMM_NULL) {
        MPIX_Comm_revoke(*comm);
        MPI_Comm_free(comm);
    }
}

static void replace_team(MPI_Comm successor)
{
    if (team != MPI_COMM_WORLD)
        MPI_Comm_free(&team);
    team = successor;
}

/* Any process may die during this too; then it is tried again. */
static bool repair(char **argv)
{
    int survivors;
    MPI_Comm shrunk, children = MPI_COMM_NULL, merged = MPI_COMM_NULL;
    MPIX_Comm_shrink(team, &shrunk);
    replace_team(shrunk);
    MPI_Comm_size(team, &survivors);

    int error =
        MPI_Comm_spawn(argv[0], argv + 1, strips - survivors, MPI_INFO_NULL, 0, team, &children, MPI_ERRCODES_IGNORE);
    if (all_succeeded(team, error)) {
        error = MPI_Intercomm_merge(children, false, &merged);
        if (error)
            MPIX_Comm_revoke(children);
        if (all_succeeded(team, error) && regroup(merged)) {
            MPI_Comm_free(&children);
            replace_team(merged);
            return true;
        }
    }
    discard(&merged);
    discard(&children);
    return false;
}

static void join(MPI_Comm parents)
{
    MPI_Comm_set_errhandler(parents, MPI_ERRORS_RETURN);
    if (MPI_Intercomm_merge(parents, true, &team) != MPI_SUCCESS)
        withdraw();
    MPI_Comm_size(team, &strips);
    make_fields();
    if (!regroup(team))
        withdraw();
    MPI_Comm_free(&parents);
}

/* The checksum covers every bit of every cell, and does not depend on the number of ranks. A death at this point can
 * make the line appear twice. */
static bool report(void)
{
    uint64_t sum = 0, total = 0, bits;
    for (int i = 0; i < row_count(); i++) {
        for (int j = 0; j < cells; j++) {
            memcpy(&bits, &row(saved, i)[j], sizeof bits);
            sum += bits * (2 * ((uint64_t)(first_row(strip) + i) * cells + j) + 1);
        }
    }
    int error = MPI_Reduce(&sum, &total, 1, MPI_UINT64_T, MPI_SUM, owners[0], team);
    if (!error && strip == 0)
        printf("After %d steps on %d x %d cells, the checksum is %016" PRIx64 ".\n", steps, cells, cells, total);
    return all_succeeded(team, error);
}

/* An argument that is from 0 to `most`, or else -1. */
static int number(const char *text, long most)
{
    char *end;
    long value = strtol(text, &end, 10);
    return *text && !*end && value >= 0 && value <= most ? (int)value : -1;
}

int main(int argc, char **argv)
{
    MPI_Comm parents;
    bool is_doomed = false;
    MPI_Init(&argc, &argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    cells = argc > 1 ? number(argv[1], MOST_CELLS) : 200;
    steps = argc > 2 ? number(argv[2], INT32_MAX) : 2000;

    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL) {
        join(parents);
    } else {
        team = MPI_COMM_WORLD;
        MPI_Comm_rank(team, &strip);
        MPI_Comm_size(team, &strips);
        if (cells < strips || steps < 1) {
            if (strip == 0)
                fprintf(stderr,
                        "usage: resilient_heat [CELLS [STEPS [RANK...]]], with %d to %d cells and at least 1 step\n",
                        strips, MOST_CELLS);
            MPI_Finalize();
            return strip == 0 ? 2 : 0;
        }
        make_fields();
        for (int i = 0; i < strips; i++)
            owners[i] = i;
        for (int i = 3; i < argc; i++)
            is_doomed |= number(argv[i], strips) == strip;
    }

    for (bool is_done = false; !is_done;) {
        if (is_doomed && saved_step >= steps / 2)
            raise(SIGKILL);
        if (saved_step < steps ? advance() : (is_done = report()))
            continue;
        for (int attempt = 1; !repair(argv); attempt++) {
            if (attempt == MOST_ATTEMPTS) {
                fprintf(stderr, "resilient_heat: no replacement can be started\n");
                MPI_Abort(team, 1);
            }
        }
    }
    replace_team(MPI_COMM_NULL);
    MPI_Finalize();
    return 0;
}
