/* Comes first in the files of the build that upgrade.sh installs over this one. */
#pragma once

#include "net/wire_version.h"

#undef WIRE_VERSION
#define WIRE_VERSION 999
