/* The parameters and variables of other MPIs that have been given, and which of several wins. */
#include "launcher/plan/parameters.h"

#include "base/diagnostic.h"
#include "base/lines.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/words.h"

#include <unistd.h>

struct parameter *parameters;
static struct parameter **end = &parameters;

static struct parameter *add(char *name, const char *value, enum parameter_source source)
{
    struct parameter *added = *end = allocate(1, sizeof *added);
    *added = (struct parameter){.name = name, .value = value, .source = source};
    end = &added->next;
    return added;
}

void parameters_add_mca(const char *name, const char *value, enum parameter_source source)
{
    add(duplicate_text(name), duplicate_text(value), source)->is_mca = true;
}

void parameters_add_variable(const char *assignment, enum parameter_source source)
{
    static const char *const mca_prefixes[] = {"OMPI_MCA_", "PRTE_MCA_", "PMIX_MCA_"};
    static const char *const prefixes[] = {"I_MPI_", "HYDRA_", "MPI", "MV2_", "MVP_", "TUTTI_"};
    const char *equals = strchr(assignment, '='), *name;
    for (size_t i = 0; equals && i < COUNT_OF(mca_prefixes); i++)
        if ((name = text_after(assignment, mca_prefixes[i])))
            add(format_text("%.*s", (int)(equals - name), name), equals + 1, source)->is_mca = true;
    for (size_t i = 0; equals && i < COUNT_OF(prefixes); i++)
        if (text_after(assignment, prefixes[i]))
            add(format_text("%.*s", (int)(equals - assignment), assignment), equals + 1, source);
}

void parameters_export(const char *variable, enum parameter_source source)
{
    const char *equals = strchr(variable, '='), *value = equals ? equals + 1 : getenv(variable);
    if (equals == variable)
        die("the variable '%s' has no name", variable);
    if (value)
        add(format_text("%.*s", (int)strcspn(variable, "="), variable), duplicate_text(value), source)->is_exported =
            true;
}

static char *take_options(char **word, enum parameter_source source)
{
    for (; *word; word += 2) {
        const char *option = *word + strspn(*word, "-");
        if (text_is_among(option, "x") && word[1]) {
            parameters_export(word[1], source);
        } else if (text_is_among(option, "mca gmca omca prtemca pmixmca") && word[1] && word[2]) {
            parameters_add_mca(word[1], word[2], source);
            word++;
        } else {
            return format_text("'%.200s' starts neither -x NAME[=VALUE] nor --mca NAME VALUE", *word);
        }
    }
    return NULL;
}

static char *take_line(char *line, void *context)
{
    enum parameter_source source = *(enum parameter_source *)context;
    line = text_trim(line);
    if (*line == '-') {
        struct words words = {0};
        char *problem =
            lines_split(line, &words) ? take_options(words.items, source) : duplicate_text("a quote is not closed");
        free(words.items);
        return problem;
    }
    if (text_after(line, "//"))
        return NULL;
    char *name, *value, *problem = lines_split_pair(line, &name, &value);
    if (name && !problem)
        parameters_add_mca(name, value, source);
    return problem;
}

void parameters_read_files(const char *paths, const char *separators, enum parameter_source source, bool is_strict)
{
    char *copy = duplicate_text(paths), *rest = copy;
    for (char *path; (path = lines_next_word(&rest, separators));) {
        char *problem = lines_read(path, take_line, &source);
        if (problem && is_strict)
            die("%s", problem);
        if (problem)
            report("%s; the rest of the file is ignored", problem);
        free(problem);
    }
    free(copy);
}

void parameters_read_user_files(void)
{
    static const char *const folders[] = {".prte", ".openmpi"};
    const char *home = getenv("HOME");
    for (size_t i = 0; home && i < COUNT_OF(folders); i++) {
        char *path = format_text("%s/%s/mca-params.conf", home, folders[i]);
        if (access(path, R_OK) == 0)
            parameters_read_files(path, "", IN_USER_FILE, false);
        free(path);
    }
}

/* Slurm sets these in every allocation, for other launchers' calls of srun. They must not hide the user's own. */
static bool is_from_slurm(const struct parameter *parameter)
{
    return parameter->source == IN_ENVIRONMENT && !parameter->is_mca &&
           text_is_among(parameter->value, "slurm --external-launcher");
}

const struct parameter *parameters_find(const char *mca_names, const char *variables)
{
    const struct parameter *best = NULL;
    for (const struct parameter *next = parameters; next; next = next->next)
        if (text_is_among(next->name, next->is_mca ? mca_names : variables) && !is_from_slurm(next) &&
            (*next->value || next->source == ON_COMMAND_LINE) &&
            (!best || next->source > best->source || (next->source == best->source && next->is_mca >= best->is_mca)))
            best = next;
    return best && *best->value ? best : NULL;
}
