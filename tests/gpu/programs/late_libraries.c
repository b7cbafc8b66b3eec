/* late_libraries STEP...: takes these steps after MPI_Init, and sends itself host memory after each.
 *
 *   +FILE   loads a library
 *   -       unloads the last one, which must then be gone
 *   @FILE   loads one whose constructor raises SIGUSR1, and sends on another thread meanwhile
 *   calm    messages no longer make the library ask the loader anything
 *   device  sends device memory
 *   alien   sends memory that the CPU cannot read
 */
#include "gpu/mirror.h"

#include <link.h>
#include <signal.h>

static atomic_int questions;

/* Sanitizers call it before they are ready, and wrap it themselves. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#pragma GCC visibility push(default)
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *argument)
{
    questions++;
    return ((__typeof__(dl_iterate_phdr) *)dlsym(RTLD_NEXT, "dl_iterate_phdr"))(visit, argument);
}
#pragma GCC visibility pop
#else
#define COUNTS_NO_QUESTIONS
#endif

static void send_from(const void *buffer, int expected)
{
    int received = 0;
    MPI_Sendrecv(buffer, 1, MPI_INT, 0, 0, &received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK_EQUAL(received, expected);
}

static void *send_on_thread(void *unused)
{
    int number = 1;
    MPI_Bcast(&number, 1, MPI_INT, 0, MPI_COMM_SELF);
    return unused;
}

static pthread_t sender;

/* The sender comes to wait for the loader, and must not keep this thread out of MPI. */
static void while_loading(int signal)
{
    CHECK_EQUAL(pthread_create(&sender, NULL, send_on_thread, NULL), 0);
    sleep_microseconds(50000);
    send_from(&signal, signal);
}

int main(int argc, char **argv)
{
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    test_start();
    void *library = NULL;
    const char *file = NULL;
    for (int step = 1; step < argc; step++) {
        if (argv[step][0] == '+') {
            file = argv[step] + 1;
            library = dlopen(file, RTLD_NOW);
            CHECK(library, "%s", dlerror());
        } else if (argv[step][0] == '@') {
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = while_loading}, NULL);
            CHECK(dlopen(argv[step] + 1, RTLD_NOW), "%s", dlerror());
            pthread_join(sender, NULL);
        } else if (argv[step][0] == '-') {
            CHECK(library && dlclose(library) == 0 && !dlopen(file, RTLD_LAZY | RTLD_NOLOAD), "it stays loaded");
        } else if (strcmp(argv[step], "calm") == 0) {
            int before = questions;
            send_from(&step, step);
            CHECK_EQUAL(questions, before);
#ifndef COUNTS_NO_QUESTIONS
            CHECK(before, "the library's questions are not counted");
#endif
        } else if (strcmp(argv[step], "device") == 0) {
            struct mirror mirror = mirror_of(&step, sizeof step, ON_DEVICE);
            send_from(mirror.address, step);
            mirror_free(mirror);
        } else {
            send_from(mmap(NULL, sizeof(int), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0);
        }
        send_from(&step, step);
    }
    return test_finish();
}
