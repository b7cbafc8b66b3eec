/* foreman STEP...: each rank takes these steps by itself, and keeps its workers until all ranks are through.
 *   KEY=VALUE  an info key for the next spawn
 *   COUNT      spawns workers, and prints their hosts on one line, or "failed"
 *   cpu        the next line has the workers' first CPU and number of CPUs instead
 *   nest       the first of the next workers spawns one more, which is printed last
 *   linger     the next workers, but for the first, stay until this process has ended
 *   end        dismisses the latest workers */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEXT = 256, CREWS = 64 };

static char *self;

static void dismiss(MPI_Comm *crew)
{
    MPI_Barrier(*crew);
    MPI_Comm_disconnect(crew);
}

/* Appends what the workers say to `line`. */
static int hire(int count, char *manner, MPI_Info info, MPI_Comm *crew, char line[TEXT])
{
    int error =
        MPI_Comm_spawn(self, (char *[]){manner, NULL}, count, info, 0, MPI_COMM_SELF, crew, MPI_ERRCODES_IGNORE);
    for (int i = 0; !error && i < count; i++) {
        size_t used = strlen(strcat(line, *line ? " " : ""));
        MPI_Recv(line + used, TEXT - (int)used, MPI_CHAR, i, 0, *crew, MPI_STATUS_IGNORE);
    }
    return !error;
}

static void work(MPI_Comm parent, const char *manner, int rank)
{
    char line[TEXT];
    cpu_set_t cpus;
    int first = 0;
    MPI_Comm crew = MPI_COMM_NULL;
    gethostname(line, TEXT);
    sched_getaffinity(0, sizeof cpus, &cpus);
    while (!CPU_ISSET(first, &cpus))
        first++;
    if (strcmp(manner, "cpu") == 0)
        (void)snprintf(line, TEXT, "%d/%d", first, CPU_COUNT(&cpus));
    if (strcmp(manner, "nest") == 0 && rank == 0)
        hire(1, "", MPI_INFO_NULL, &crew, line);
    MPI_Send(line, (int)strlen(line) + 1, MPI_CHAR, 0, 0, parent);
    dismiss(&parent);
    if (crew != MPI_COMM_NULL)
        dismiss(&crew);
    MPI_Finalize();
    while (strcmp(manner, "linger") == 0 && rank > 0 && access("foreman-ended", F_OK) != 0)
        usleep(10000);
}

int main(int argc, char **argv)
{
    MPI_Comm parent, crews[CREWS] = {0};
    MPI_Info info;
    int rank, count = 0;
    char *manner = "";
    self = argv[0];
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        work(parent, argv[1], rank);
        return 0;
    }
    unlink("foreman-ended");
    MPI_Info_create(&info);
    for (char **step = argv + 1; *step; step++) {
        char *value = strchr(*step, '='), line[TEXT] = "";
        int workers = (int)strtol(*step, NULL, 10);
        if (value) {
            *value = '\0';
            MPI_Info_set(info, *step, value + 1);
        } else if (strcmp(*step, "end") == 0 && count > 0) {
            dismiss(&crews[--count]);
        } else if (!workers) {
            manner = *step;
        } else {
            count += hire(workers, manner, info, &crews[count], line);
            puts(*line ? line : "failed");
            manner = "";
            MPI_Info_free(&info);
            MPI_Info_create(&info);
        }
    }
    MPI_Info_free(&info);
    MPI_Barrier(MPI_COMM_WORLD);
    while (count)
        dismiss(&crews[--count]);
    MPI_Finalize();
    return fclose(fopen("foreman-ended", "w"));
}
