/* Starting and ending the tool interface, its conventions for results, and its categories. */
#include "tools/tools.h"

#include "base/settings.h"
#include "runtime/runtime.h"

#include <stdio.h>
#include <string.h>

static int users, thread_level;

int tools_init(int required, int *provided)
{
    if (!provided)
        return MPI_T_ERR_INVALID;
    settings_load();
    *provided = thread_level_granted(required);
    if (users++ == 0 || *provided > thread_level)
        thread_level = *provided;
    return MPI_SUCCESS;
}

void tools_finalize(void)
{
    if (users == 1) {
        pvar_sessions_free_all();
        event_registrations_free_all();
    }
    users--;
}

int tools_check_initialized(void)
{
    return users > 0 ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

MPI_T_cb_safety tools_required_safety(void)
{
    return thread_level == MPI_THREAD_MULTIPLE ? MPI_T_CB_REQUIRE_THREAD_SAFE : MPI_T_CB_REQUIRE_NONE;
}

int tools_error(int error)
{
    if (error == MPI_ERR_INFO)
        return MPI_T_ERR_INVALID_HANDLE;
    return error == MPI_ERR_ARG ? MPI_T_ERR_INVALID : error;
}

void tools_return_text(const char *text, char *buffer, int *length)
{
    if (length && buffer && *length > 0)
        (void)snprintf(buffer, (size_t)*length, "%s", text);
    SET_IF_ASKED(length, (int)strlen(text) + 1);
}

void tools_return_no_hints(MPI_Info *info)
{
    if (!info)
        return;
    struct info *empty;
    info_create(&empty);
    *info = (MPI_Info)object_hand_out(&empty->object);
}

void catalogue_count(catalogue *entries, int *count)
{
    for (*count = 0; entries(*count).name;)
        ++*count;
}

int catalogue_find(catalogue *entries, const char *name, int *index)
{
    for (int i = 0; entries(i).name; i++) {
        if (strcmp(entries(i).name, name) == 0) {
            *index = i;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

int catalogue_describe(catalogue *entries, int index, char *name, int *name_length, char *description,
                       int *description_length)
{
    struct entry entry = entries(index);
    if (!entry.name)
        return MPI_T_ERR_INVALID_INDEX;
    tools_return_text(entry.name, name, name_length);
    tools_return_text(entry.description, description, description_length);
    return MPI_SUCCESS;
}

bool tools_list_has(const struct list *head, const void *link)
{
    LIST_FOR_EACH(each, head)
        if (each == link)
            return true;
    return false;
}

/* Each entry of a catalogue names the category that it is in. */
static const struct entry categories[CATEGORIES] = {
    [CATEGORY_ALL] = {"tutti", "All of Tutti's categories.", CATEGORIES},
    [CATEGORY_SETTINGS] = {"settings", "The settings that `tutti info` lists.", CATEGORY_ALL},
    [CATEGORY_MESSAGES] = {"messages", "Matching, early messages and waiting.", CATEGORY_ALL},
    [CATEGORY_TRANSPORTS] = {"transports", "Traffic and connections.", CATEGORY_ALL},
};

struct entry category_entry(int index)
{
    return index >= 0 && index < CATEGORIES ? categories[index] : (struct entry){0};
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
                      int *pvars, int *subcategories)
{
    category_members(cvar_entry, index, 0, NULL, cvars);
    category_members(pvar_entry, index, 0, NULL, pvars);
    category_members(category_entry, index, 0, NULL, subcategories);
    return catalogue_describe(category_entry, index, name, name_length, description, description_length);
}
