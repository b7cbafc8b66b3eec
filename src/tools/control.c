/* Control variables. A handle, and an enumeration too, is the address of a row of the settings table. */
#include "tools/tools.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "runtime/runtime.h"

#include <string.h>

static const struct setting *setting_at(int index)
{
    for (int i = 0; setting_table[i].name; i++)
        if (i == index)
            return &setting_table[i];
    return NULL;
}

static const struct setting *setting_of(const void *handle)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        if (setting == handle)
            return setting;
    return NULL;
}

struct entry cvar_entry(int index)
{
    const struct setting *setting = setting_at(index);
    return setting ? (struct entry){setting->name, setting->help, CATEGORY_SETTINGS} : (struct entry){0};
}

static const char *const *items_of(const struct setting *setting)
{
    static const char *const truth[] = {"false", "true", NULL};
    if (setting && setting->type == SETTING_BOOL)
        return truth;
    return setting && setting->type == SETTING_CHOICE ? setting->choices : NULL;
}

static int item_count(const char *const *items)
{
    int count = 0;
    while (items[count])
        count++;
    return count;
}

static MPI_Datatype datatype_of(const struct setting *setting)
{
    if (setting->type == SETTING_BYTES)
        return MPI_UNSIGNED_LONG_LONG;
    return setting->type == SETTING_INTEGER || items_of(setting) ? MPI_INT : MPI_CHAR;
}

static int scope_of(const struct setting *setting)
{
    /* mpiexec's own */
    if (text_is_among(setting->name, "remote_command remote_arguments fan_out launch_timeout bind redirect"))
        return MPI_T_SCOPE_READONLY;
    if (text_is_among(setting->name, "unexpected_limit"))
        return MPI_T_SCOPE_LOCAL;
    bool may_differ = text_is_among(setting->name, "spin_time interfaces ports initial_errhandler group_rank");
    return may_differ ? MPI_T_SCOPE_ALL : MPI_T_SCOPE_ALL_EQ;
}

int cvar_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *datatype,
                  MPI_T_enum *enumeration, char *description, int *description_length, int *bind, int *scope)
{
    const struct setting *setting = setting_at(index);
    if (!setting)
        return MPI_T_ERR_INVALID_INDEX;
    SET_IF_ASKED(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    SET_IF_ASKED(datatype, datatype_of(setting));
    SET_IF_ASKED(enumeration, items_of(setting) ? (MPI_T_enum)setting : MPI_T_ENUM_NULL);
    SET_IF_ASKED(bind, MPI_T_BIND_NO_OBJECT);
    SET_IF_ASKED(scope, scope_of(setting));
    return catalogue_describe(cvar_entry, index, name, name_length, description, description_length);
}

int cvar_handle_alloc(int index, MPI_T_cvar_handle *handle, int *count)
{
    const struct setting *setting = setting_at(index);
    if (!setting)
        return MPI_T_ERR_INVALID_INDEX;
    *handle = (MPI_T_cvar_handle)setting;
    *count = datatype_of(setting) == MPI_CHAR ? SETTING_TEXT_BYTES : 1;
    return MPI_SUCCESS;
}

int cvar_handle_free(MPI_T_cvar_handle *handle)
{
    if (!setting_of(*handle))
        return MPI_T_ERR_INVALID_HANDLE;
    *handle = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

int cvar_read(MPI_T_cvar_handle handle, void *buffer)
{
    const struct setting *setting = setting_of(handle);
    if (!setting)
        return MPI_T_ERR_INVALID_HANDLE;
    if (setting->type == SETTING_BOOL) {
        *(int *)buffer = *(bool *)setting->value;
    } else if (setting->type == SETTING_CHOICE) {
        *(int *)buffer = *(int *)setting->value;
    } else if (setting->type == SETTING_INTEGER) {
        *(int *)buffer = (int)*(int64_t *)setting->value;
    } else if (setting->type == SETTING_BYTES) {
        *(unsigned long long *)buffer = (unsigned long long)*(int64_t *)setting->value;
    } else {
        char *text = setting_value_text(setting);
        memcpy(buffer, text, strlen(text) + 1);
        free(text);
    }
    return MPI_SUCCESS;
}

/* The value as a user would type it. */
static char *text_of(const struct setting *setting, const void *buffer)
{
    if (datatype_of(setting) == MPI_CHAR)
        return format_text("%.*s", SETTING_TEXT_BYTES, (const char *)buffer);
    if (setting->type == SETTING_BYTES)
        return format_text("%llu", *(const unsigned long long *)buffer);
    const char *const *items = items_of(setting);
    int value = *(const int *)buffer;
    return items && value >= 0 && value < item_count(items) ? duplicate_text(items[value]) : format_text("%d", value);
}

int cvar_write(MPI_T_cvar_handle handle, const void *buffer)
{
    const struct setting *setting = setting_of(handle);
    if (!setting)
        return MPI_T_ERR_INVALID_HANDLE;
    int scope = scope_of(setting);
    if (scope == MPI_T_SCOPE_READONLY || (scope != MPI_T_SCOPE_LOCAL && runtime_has_started()))
        return MPI_T_ERR_CVAR_SET_NEVER;
    char *text = text_of(setting, buffer);
    bool accepted = setting_change(setting, text);
    free(text);
    return accepted ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int enum_get_info(MPI_T_enum enumeration, int *count, char *name, int *name_length)
{
    const struct setting *setting = setting_of(enumeration);
    if (!items_of(setting))
        return MPI_T_ERR_INVALID_HANDLE;
    SET_IF_ASKED(count, item_count(items_of(setting)));
    tools_return_text(setting->name, name, name_length);
    return MPI_SUCCESS;
}

int enum_get_item(MPI_T_enum enumeration, int index, int *value, char *name, int *name_length)
{
    const char *const *items = items_of(setting_of(enumeration));
    if (!items)
        return MPI_T_ERR_INVALID_HANDLE;
    if (index < 0 || index >= item_count(items))
        return MPI_T_ERR_INVALID_INDEX;
    SET_IF_ASKED(value, index);
    tools_return_text(items[index], name, name_length);
    return MPI_SUCCESS;
}
