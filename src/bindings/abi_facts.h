/* The MPI_Abi_ calls. Fortran's types are fixed, as gfortran has them, so a program can only confirm them. */
#pragma once

#include "object/info.h"

void abi_version(int *major, int *minor);
void abi_info(struct info **info);

void abi_fortran_info(struct info **info);
int abi_confirm_fortran_info(const struct info *info);

int abi_fortran_booleans(int size, void *true_value, void *false_value, int *known);
int abi_confirm_fortran_booleans(int size, const void *true_value, const void *false_value);
