/* tutti doctor. */
#pragma once

int doctor_run(char **arguments);
