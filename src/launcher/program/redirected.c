/* The environment in which a program loads Tutti in place of another MPI. */
#include "launcher/program/redirected.h"

#include "base/tree.h"
#include "base/words.h"
#include "launcher/redirect/environment.h"
#include "launcher/redirect/module.h"
#include "launcher/redirect/texts.h"

static char **copy_in_one_block(char *const *environment)
{
    size_t count = 0, bytes = 0;
    for (; environment[count]; count++)
        bytes += strlen(environment[count]) + 1;
    char **copy = allocate((count + 1) * sizeof *copy + bytes, 1), *text = (char *)(copy + count + 1);
    for (size_t i = 0; i < count; i++) {
        copy[i] = text;
        text = stpcpy(text, environment[i]) + 1;
    }
    copy[count] = NULL;
    return copy;
}

char **redirected_environment(char *const *environment, const char *program)
{
    char *lib = tree_path("lib"), *folder = format_text("%s" REDIRECT_FOLDER, lib), preloads[PRELOADS_BYTES];
    const char *old = environment_value(environment, "LD_LIBRARY_PATH=");
    old = old ? old : "";
    /* The folder goes first, so that most programs need nothing preloaded. */
    bool is_listed = list_has(old, folder);
    char *search = format_text("LD_LIBRARY_PATH=%s%s%s", is_listed ? "" : folder, *old && !is_listed ? ":" : "", old);
    char *marker = format_text(REDIRECT_VARIABLE "=%s", lib);
    struct words variables = {0};
    for (; *environment; environment++)
        if (!text_after(*environment, "LD_LIBRARY_PATH=") && !text_after(*environment, REDIRECT_VARIABLE "="))
            words_add(&variables, *environment);
    words_add(&variables, search);
    words_add(&variables, marker);
    environment_preloads(variables.items, program, NULL, preloads);
    char **result = copy_in_one_block(COMPLETED(variables.items, preloads));
    free(variables.items);
    free(marker);
    free(search);
    free(folder);
    free(lib);
    return result;
}
