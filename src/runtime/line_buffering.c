/* A launcher gives its ranks pipes, and kills them when one fails. stdio would keep their lines until a buffer is full,
 * and lose them in the end, so it is told to do as on a terminal. This comes before main, so the program's own setvbuf
 * wins. */
#include "base/python.h"
#include "job/link.h"

#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

static bool is_under_launcher(void)
{
    return getenv(LINK_VARIABLE) || getenv("PMI_FD") || getenv("PMI_PORT") || getenv("PMIX_RANK");
}

/* Before a dlopen, the program may have turned the buffer off. */
static bool is_fully_buffered(FILE *stream)
{
    return !__flbf(stream) && __fbufsize(stream) != 1;
}

__attribute__((constructor)) static void buffer_by_lines(void)
{
    /* If the stream has been used and kept its buffer, puts and putchar would not notice the new mode. An fwrite that
     * fits takes one system call, however many lines it has. */
    static char buffer[64 << 10];
    if (!is_under_launcher())
        return;
    if (is_fully_buffered(stdout))
        (void)setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    if (is_fully_buffered(stdin)) /* only then does a read flush the prompt before it */
        (void)setvbuf(stdin, NULL, _IOLBF, 0);
    if (Py_IsInitialized && Py_IsInitialized()) /* as in an import of mpi4py */
        python_buffer_by_lines();
}
