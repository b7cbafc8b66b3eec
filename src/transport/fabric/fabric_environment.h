/* Providers are tuned only through environment variables, and setenv may free the array that another thread of the
 * program is reading. So for as long as a provider opens, `environ` points to a longer copy, which is never freed. */
#pragma once

#include "base/compiler.h"

/* For the constructors of the libraries that libfabric links. */
void environment_for_loading(void);

/* `lockable` is the limit on locked memory in bytes, or INT64_MAX. */
void environment_for_opening(uint32_t version, int64_t lockable);

/* Follows each of the above. Whatever others have set or unset meanwhile stays so. */
void environment_restore(void);
