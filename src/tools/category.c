/* The table of categories. Each entry of a catalogue names the one that it is in. */
#include "tools/category.h"

#include "tools/control.h"
#include "tools/performance.h"

static const struct entry table[CATEGORIES] = {
    [CATEGORY_ALL] = {"tutti", "All of Tutti's categories.", CATEGORIES},
    [CATEGORY_SETTINGS] = {"settings", "The settings that `tutti info` lists.", CATEGORY_ALL},
    [CATEGORY_MESSAGES] = {"messages", "Matching, early messages and waiting.", CATEGORY_ALL},
    [CATEGORY_TRANSPORTS] = {"transports", "Traffic and connections.", CATEGORY_ALL},
};

struct entry category_entry(int index)
{
    return index >= 0 && index < CATEGORIES ? table[index] : (struct entry){0};
}

int category_members(catalogue *entries, int index, int room, int *indices, int *count)
{
    if (!category_entry(index).name)
        return MPI_T_ERR_INVALID_INDEX;
    int found = 0;
    for (int i = 0; entries(i).name; i++)
        if ((int)entries(i).category == index && found++ < room)
            indices[found - 1] = i;
    SET_IF_ASKED(count, found);
    return MPI_SUCCESS;
}

int category_get_info(int index, char *name, int *name_length, char *description, int *description_length, int *cvars,
                      int *pvars, int *categories)
{
    category_members(cvar_entry, index, 0, NULL, cvars);
    category_members(pvar_entry, index, 0, NULL, pvars);
    category_members(category_entry, index, 0, NULL, categories);
    return catalogue_describe(category_entry, index, name, name_length, description, description_length);
}
