/* Features have the names of /proc/cpuinfo. */
#include "checkpoint/cpu.h"

#include "base/memory.h"
#include "base/text.h"
#include "checkpoint/disk.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Most of x86's flags concern only the kernel, and differ between hosts that run the same programs. */
static bool is_for_programs(const char *flag)
{
    static const char *const families[] = {"sse", "avx", "amx", "apx", "fma", "bmi", "sha", "movdir"};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (text_after(flag, families[i]))
            return true;
    return text_is_among(flag, "pni ssse3 f16c abm adx aes vaes pclmulqdq vpclmulqdq gfni popcnt movbe cx16 lahf_lm "
                               "rdrand rdseed rdtscp rdpid fsgsbase xsave xsavec xsaveopt clflushopt clwb xop tbm rtm "
                               "serialize waitpkg");
}

char *cpu_features(void)
{
    char *features = format_text("%ld-byte-pages ", sysconf(_SC_PAGESIZE));
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return features;
    FREED char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        bool is_arm = text_after(line, "Features");
        char *rest = strchr(line, ':');
        if (!rest || !(is_arm || text_after(line, "flags")))
            continue;
        rest++;
        for (const char *flag; (flag = strsep(&rest, " \t\n"));)
            if (*flag && (is_arm ? strcmp(flag, "evtstrm") != 0 : is_for_programs(flag)))
                append_text(&features, "%s ", flag);
        break;
    }
    fclose(file);
    return features;
}

char *cpu_lacks(const char *needed)
{
    FREED char *present = cpu_features(), *copy = duplicate_text(needed);
    char *lacking = NULL, *rest = copy;
    for (const char *feature; (feature = strsep(&rest, " "));)
        if (*feature && !text_is_among(feature, present))
            append_text(&lacking, "%s%s", lacking ? " " : "", feature);
    return lacking;
}
