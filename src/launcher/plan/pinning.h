/* Pinning in the words of Intel MPI and of MVAPICH, and lists of each rank's CPUs. */
#pragma once

#include "launcher/plan/binding.h"

/* The width of a domain of `omp`, until OMP_NUM_THREADS is known. */
enum { WIDTH_OF_OPENMP = -1 };

/* Each cuts up `text`, and is false if that is none of its forms. `binding->listed` is then for the caller to free. */
bool pinning_domain(struct binding *binding, char *text);
bool pinning_list(struct binding *binding, char *text);
bool pinning_order(struct binding *binding, char *text);
bool pinning_cell(struct binding *binding, char *text);
bool pinning_user(struct binding *binding, char *text);
bool pinning_mapping(struct binding *binding, char *text);

/* Lists each number of a text such as 0,4-6 for a rank of its own. */
bool pinning_each(struct binding *binding, char *text);

/* The part of a host that any of the launchers means by `word`, or LEVEL_UNSET. */
enum topology_level level_named(const char *word);
bool take_count(const char *text, int *count);
