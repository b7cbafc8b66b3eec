/* Prints findings in columns, and counts them. */
#include "cli/doctor/doctor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int warnings, faults;

void finding(enum grade grade, const char *topic, char *text)
{
    static const char *const names[] = {"ok", "note", "warning", "BROKEN"};
    warnings += grade == GRADE_WARNING;
    faults += grade == GRADE_BROKEN;
    char *rest = text;
    printf("  %-8s %-14s %s\n", names[grade - GRADE_OK], topic, strsep(&rest, "\n"));
    while (rest)
        printf("  %-8s %-14s %s\n", "", "", strsep(&rest, "\n"));
    free(text);
}

int findings_conclude(void)
{
    if (faults || warnings)
        printf("%d broken, %d warning%s.\n", faults, warnings, warnings == 1 ? "" : "s");
    else
        puts("All is well.");
    return faults > 0;
}
