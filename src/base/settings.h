/* The settings: one table, which feeds the environment variables, the files, `mpiexec --set` and the manual. */
#pragma once

#include "base/compiler.h"

enum { CHECK_FALSE, CHECK_TRUE, CHECK_STRICT };
enum { DEADLOCK_END, DEADLOCK_REPORT };
enum { ENCRYPT_TRUE, ENCRYPT_FALSE, ENCRYPT_REQUIRED };
enum { OVERSUBSCRIBED_AUTO, OVERSUBSCRIBED_YES, OVERSUBSCRIBED_NO };
enum { REDIRECT_AUTO, REDIRECT_ALWAYS, REDIRECT_NEVER };

enum { TRANSPORT_SHM = 1, TRANSPORT_TCP = 2, TRANSPORT_FABRIC = 4 };
enum { SETTING_TEXT_BYTES = 512 };

struct port_range {
    int first, last;
};

/* The table in settings.c says what each one means. */
struct settings {
    int64_t spin_time;
    bool kernel_copy, async_progress;
    int64_t shared_heap;
    int64_t unexpected_limit;
    unsigned transports;
    int encrypt;
    char interfaces[SETTING_TEXT_BYTES];
    struct port_range ports;
    char remote_command[SETTING_TEXT_BYTES];
    char remote_arguments[SETTING_TEXT_BYTES];
    int64_t fan_out;
    int64_t launch_timeout;
    bool bind;
    int oversubscribed;
    bool fault_tolerance;
    int check;
    int deadlock;
    int64_t stall_time;
    bool backtrace;
    bool report;
    int redirect;
    char criu[SETTING_TEXT_BYTES];
    int initial_errhandler; /* fatal, abort, return */
    char server[SETTING_TEXT_BYTES];
    char group[SETTING_TEXT_BYTES];
    int64_t group_size;
    char group_rank[SETTING_TEXT_BYTES];
    int64_t group_timeout;
    int64_t connect_timeout;
};

extern HIDDEN struct settings settings;

/* Fills in `settings`, or dies naming the wrong value. It keeps no memory, and later calls do nothing. */
void settings_load(void);

enum setting_type {
    SETTING_BOOL,
    SETTING_INTEGER,
    SETTING_BYTES,
    SETTING_CHOICE,
    SETTING_SET,
    SETTING_TEXT,
    SETTING_PORTS
};
enum setting_origin { FROM_DEFAULT, FROM_SITE_FILE, FROM_USER_FILE, FROM_ENVIRONMENT };

struct setting {
    const char *name;
    enum setting_type type;
    void *value; /* in `settings`: a bool, int64_t, int index of a choice, bit set, string or port_range */
    const char *default_text;
    const char *help;
    const char *const *choices; /* ends with NULL */
};

/* Ends with a row that has no name. */
extern HIDDEN const struct setting setting_table[];

/* Checks "name=value" and puts it in the environment, for settings_load here and in child processes, or dies. */
void settings_export(const char *assignment);

/* The same for this process alone. It leaves the environment, which other threads may be reading. */
void settings_assign(const char *assignment);

/* Warns of each TUTTI_ variable that is not a setting. Only one process of a job should call it. */
void settings_report_unknown(void);

/* Leaves the value as it is, and returns false, if the setting does not take this text. */
bool setting_change(const struct setting *setting, const char *text);

enum setting_origin setting_origin(const struct setting *setting);

/* The caller frees these four. settings_file gives NULL for a user who has no home. */
char *settings_file(enum setting_origin origin);
char *setting_variable(const struct setting *setting);
char *setting_value_text(const struct setting *setting);
char *setting_accepted_text(const struct setting *setting);
