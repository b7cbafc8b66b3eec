/* A number travels in 7-bit groups, lowest first, with its sign in the lowest bit; a text, with its final zero.
 * Writing never stores into the object. */
#include "base/serial.h"

#include "base/memory.h"

#include <limits.h>
#include <string.h>

/* No array has more elements than a job has ranks. With this, damage cannot ask for much memory. */
enum { ELEMENTS_LIMIT = 1 << 22 };

struct blob serialize(pass_function *pass, const void *object)
{
    struct serial serial = {0};
    pass(&serial, (void *)object);
    return serial.blob;
}

bool deserialize(pass_function *pass, void *object, const void *bytes, size_t length)
{
    struct serial serial = {{(char *)bytes, length}, .is_reading = true};
    pass(&serial, object);
    return !serial.has_failed && serial.blob.length == 0;
}

static void put(struct serial *serial, const void *bytes, size_t length)
{
    struct blob *blob = &serial->blob;
    if (blob->length + length > serial->room)
        blob->bytes = reallocate(blob->bytes, serial->room = 2 * (blob->length + length) + 256, 1);
    if (length)
        memcpy(blob->bytes + blob->length, bytes, length);
    blob->length += length;
}

/* Gives an empty text if so many bytes are not there. */
static char *take(struct serial *serial, size_t length)
{
    serial->has_failed |= length > serial->blob.length;
    if (serial->has_failed)
        return "";
    serial->blob.bytes += length;
    serial->blob.length -= length;
    return serial->blob.bytes - length;
}

/* Returns the number that was written or read. */
static int64_t pass_number(struct serial *serial, int64_t number, int64_t least, int64_t most)
{
    if (!serial->is_reading) {
        uint64_t rest = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
        for (; rest > 0x7f; rest >>= 7)
            put(serial, &(uint8_t){(uint8_t)(rest | 0x80)}, 1);
        put(serial, &(uint8_t){(uint8_t)rest}, 1);
        return number;
    }
    uint64_t bits = 0, byte = 0x80;
    for (int shift = 0; shift < 64 && byte > 0x7f; shift += 7) {
        byte = (uint8_t)*take(serial, 1);
        bits |= (byte & 0x7f) << shift;
    }
    number = (int64_t)(bits >> 1 ^ (bits & 1 ? UINT64_MAX : 0));
    serial->has_failed |= byte > 0x7f || number < least || number > most;
    return serial->has_failed ? least : number;
}

void pass_int(struct serial *serial, int *number, int least, int most)
{
    int passed = (int)pass_number(serial, *number, least, most);
    if (serial->is_reading)
        *number = passed;
}

void pass_int64(struct serial *serial, int64_t *number)
{
    int64_t passed = pass_number(serial, *number, INT64_MIN, INT64_MAX);
    if (serial->is_reading)
        *number = passed;
}

void pass_uint64(struct serial *serial, uint64_t *number)
{
    pass_int64(serial, (int64_t *)number);
}

void pass_flag(struct serial *serial, bool *flag)
{
    bool passed = pass_number(serial, *flag, 0, 1);
    if (serial->is_reading)
        *flag = passed;
}

void pass_bytes(struct serial *serial, void *bytes, size_t length)
{
    const char *taken = serial->is_reading ? take(serial, length) : NULL;
    if (!taken)
        put(serial, bytes, length);
    else if (!serial->has_failed)
        memcpy(bytes, taken, length);
}

void pass_blob(struct serial *serial, struct blob *blob)
{
    size_t length = (size_t)pass_number(serial, (int64_t)blob->length, 0, INT_MAX);
    if (serial->is_reading) {
        blob->bytes = take(serial, length);
        blob->length = serial->has_failed ? 0 : length;
    } else {
        put(serial, blob->bytes, length);
    }
}

void pass_text(struct serial *serial, const char **text)
{
    if (serial->is_reading)
        *text = take(serial, serial->blob.length ? strnlen(serial->blob.bytes, serial->blob.length) + 1 : 1);
    else
        put(serial, *text, strlen(*text) + 1);
}

void pass_optional_text(struct serial *serial, const char **text)
{
    if (pass_number(serial, *text != NULL, 0, 1))
        pass_text(serial, text);
}

void pass_chars(struct serial *serial, char *text, size_t size)
{
    const char *passed = text;
    pass_text(serial, &passed);
    serial->has_failed |= strlen(passed) >= size;
    if (serial->is_reading)
        stpcpy(text, serial->has_failed ? "" : passed);
}

void *pass_array(struct serial *serial, void *array, int *count, int least, size_t size, pass_function *pass)
{
    pass_int(serial, count, least, (int)min64((int64_t)serial->blob.length, ELEMENTS_LIMIT));
    if (serial->is_reading)
        array = allocate_zeroed((size_t)*count + 1, size);
    for (int i = 0; i < *count; i++)
        pass(serial, (char *)array + (size_t)i * size);
    return array;
}

static void pass_item(struct serial *serial, void *text)
{
    pass_text(serial, text);
}

void pass_list(struct serial *serial, char ***list, int least)
{
    int count = 0;
    while (*list && (*list)[count])
        count++;
    char **texts = pass_array(serial, *list, &count, least, sizeof *texts, pass_item);
    if (serial->is_reading)
        *list = texts;
}

void pass_optional_list(struct serial *serial, char ***list)
{
    if (pass_number(serial, *list != NULL, 0, 1))
        pass_list(serial, list, 0);
}
