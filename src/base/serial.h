/* The serializer. One function describes a struct's fields, with a pass_* call for each, and serves for both writing
 * and reading. Byte order, word size and padding do not matter, and what is read is within the stated bounds.
 * After damaged input every further call gives a harmless value, so only the end result needs a check. */
#pragma once

#include "base/compiler.h"

struct blob {
    char *bytes;
    size_t length;
};

struct serial {
    struct blob blob; /* all that is written so far, or all that is left to read */
    size_t room;
    bool is_reading, has_failed;
};

typedef void pass_function(struct serial *serial, void *object);

/* The caller frees the bytes. */
struct blob serialize(pass_function *pass, const void *object);

/* False unless the bytes are exactly one object. It must start zeroed; its texts and blobs point into `bytes`, and the
 * caller frees its arrays and lists, also after a failure. */
bool deserialize(pass_function *pass, void *object, const void *bytes, size_t length);

void pass_int(struct serial *serial, int *number, int least, int most);
void pass_int64(struct serial *serial, int64_t *number);
void pass_uint64(struct serial *serial, uint64_t *number);
void pass_flag(struct serial *serial, bool *flag);
void pass_blob(struct serial *serial, struct blob *blob);
void pass_text(struct serial *serial, const char **text);
void pass_optional_text(struct serial *serial, const char **text);
void pass_bytes(struct serial *serial, void *bytes, size_t length);

/* A text in an array of `size` bytes. */
void pass_chars(struct serial *serial, char *text, size_t size);

/* Passes `*count` elements, and returns the array. A reader gets a new one, with a zeroed element after its end. */
void *pass_array(struct serial *serial, void *array, int *count, int least, size_t size, pass_function *pass);

/* Texts up to a null pointer, `least` of them or more. To a writer a null list is an empty one, unless it is optional.
 */
void pass_list(struct serial *serial, char ***list, int least);
void pass_optional_list(struct serial *serial, char ***list);
