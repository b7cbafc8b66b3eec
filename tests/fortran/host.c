/* Loads each library that is named with RTLD_LOCAL and calls it, as Python would. Every third is unloaded again. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Comm parent;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        if (argc > 1)
            MPI_Abort(parent, 1);
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library) {
            puts(dlerror());
            return 1;
        }
        ((void (*)(void))dlsym(library, "run"))();
        if (i % 3 == 0)
            dlclose(library);
    }
    puts("done");
    return MPI_Finalize();
}
