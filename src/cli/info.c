/* tutti info: what this installation is, and how it is set. */
#include "cli/commands.h"
#include "gpu/survey.h"
#include "net/cipher.h"

#include "base/diagnostic.h"
#include "base/help.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/tree.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void print_abis(void)
{
    static const struct {
        const char *name, *library;
    } abis[] = {{"standard", "lib/libmpi_abi.so.1"},
                {"mpich", "lib/tutti/mpich/libmpi.so.12"},
                {"openmpi", "lib/tutti/openmpi/libmpi.so.40"}};
    puts("\nABIs");
    for (size_t i = 0; i < COUNT_OF(abis); i++) {
        char *path = tree_path(abis[i].library);
        printf("  %-9s %s\n", abis[i].name, access(path, F_OK) == 0 ? path : "not installed");
        free(path);
    }
}

static void print_transports(void)
{
    cipher_load();
    puts("\nTransports\n  shm       shared memory, within a host");
    printf("  tcp       IPv4 and IPv6, between hosts; the cipher with a host like this one is %s\n",
           cipher_name(cipher_choose(cipher_offer(), cipher_offer())));
#ifdef WITHOUT_LIBFABRIC
    puts("  fabric    not built");
#else
    puts("  fabric    libfabric, between hosts that have a device for it");
#endif
}

static void print_gpu_line(enum gpu_finding finding UNUSED, const char *text)
{
    printf("  %s\n", text);
}

static char *origin_text(const struct setting *setting)
{
    enum setting_origin origin = setting_origin(setting);
    if (origin == FROM_DEFAULT)
        return duplicate_text("default");
    return origin == FROM_ENVIRONMENT ? setting_variable(setting) : settings_file(origin);
}

static void print_settings(void)
{
    char *user = settings_file(FROM_USER_FILE), *site = settings_file(FROM_SITE_FILE);
    printf("\nSettings, from mpiexec --set, TUTTI_NAME, %s%s%s\n", user ? user : "", user ? " and " : "", site);
    free(user);
    free(site);
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *value = setting_value_text(setting), *origin = origin_text(setting);
        printf("  %s = %s (%s)\n      %s\n", setting->name, value, origin, setting->help);
        free(value);
        free(origin);
    }
}

static void print_manual_table(void)
{
    puts("| Setting | Default | Takes | Meaning |\n|---|---|---|---|");
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        char *accepted = setting_accepted_text(setting);
        const char *quote = *setting->default_text ? "`" : "";
        printf("| `%s` | %s%s%s | %s | %s |\n", setting->name, quote, setting->default_text, quote, accepted,
               setting->help);
        free(accepted);
    }
}

int info_run(char **arguments)
{
    if (asks_for_help(*arguments)) {
        puts("Usage: tutti info [--markdown]\n\nPrints what this build has, the GPUs and each setting; or the manual's "
             "table.");
        return 0;
    }
    if (arguments[0] && (arguments[1] || strcmp(arguments[0], "--markdown") != 0))
        die("`tutti info` takes no argument but --markdown, which prints the manual's table of settings");
    if (arguments[0]) {
        print_manual_table();
        return 0;
    }
    settings_load();
    settings_report_unknown();
    puts("Tutti " TUTTI_VERSION);
    print_abis();
    print_transports();
    puts("\nGPUs");
    gpu_survey(print_gpu_line);
    print_settings();
    return 0;
}
