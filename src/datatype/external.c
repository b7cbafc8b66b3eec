/* Converts between a type's packed stream and external32, a run of like elements at a time. */
#include "datatype/pack.h"

#include "datatype/kernels.h"
#include "datatype/predefined.h"
#include "object/error.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>

enum { PIECE_BYTES = 4096 };

/* IEEE quadruple precision, as two words: sign, exponent and the top of the fraction; and its rest. */
enum { QUAD_BIAS = 16383, QUAD_SPECIAL = 0x7fff, QUAD_HIGH_BITS = 48 };
#define QUAD_HIDDEN_BIT (UINT64_C(1) << QUAD_HIGH_BITS)

/* The element at `offset` of the stream. Lowers `*end` to where elements of another type may begin. */
static const struct predefined *run_at(const struct layout *node, int64_t offset, int64_t *end)
{
    int64_t within = offset, left = *end - offset, run = left;
    while (node->kind != LAYOUT_BASIC) {
        int64_t block = 0;
        within %= node->size;
        if (node->kind == LAYOUT_STRUCT) {
            block = layout_block_at(node, within);
            run = node->offsets[block + 1] - within;
            within -= node->offsets[block];
        }
        node = layout_member(node, block).child;
    }
    *end = offset + min64(left, run);
    return predefined_element(node->element);
}

static inline ALWAYS_INLINE void reorder_words(uint8_t *to, const uint8_t *from, int64_t bytes, int width)
{
    for (int64_t at = 0; at < bytes; at += width) {
        uint64_t word = 0;
        memcpy(&word, from + at, width);
        word = htobe64(word);
        memcpy(to + at, (uint8_t *)&word + (BYTE_ORDER == LITTLE_ENDIAN ? sizeof word - width : 0), width);
    }
}

/* Turns numbers of `width` bytes from the host's byte order to big-endian, or back. */
static void reorder(uint8_t *to, const uint8_t *from, int64_t bytes, int width)
{
    if (width == 1 || BYTE_ORDER == BIG_ENDIAN)
        memcpy(to, from, bytes);
    else if (width == 4)
        reorder_words(to, from, bytes, 4);
    else if (width == 8)
        reorder_words(to, from, bytes, 8);
    else
        for (int64_t at = 0; at < bytes; at++)
            to[at] = from[at ^ (width - 1)];
}

/* By arithmetic, since long double has three formats on the supported machines and not all have a quad type. */
static void write_quad(uint8_t *external, const uint8_t *native)
{
    long double value;
    memcpy(&value, native, sizeof value);
    uint64_t high = isnan(value) ? QUAD_HIDDEN_BIT / 2 : 0, low = 0, biased = isfinite(value) ? 0 : QUAD_SPECIAL;
    if (isfinite(value) && value != 0) {
        int exponent;
        frexpl(value, &exponent);
        exponent = (int)max64(exponent - 1, 1 - QUAD_BIAS);
        long double scaled = scalbnl(fabsl(value), QUAD_HIGH_BITS - exponent);
        high = (uint64_t)scaled;
        low = (uint64_t)scalbnl(scaled - (long double)high, 64);
        biased = high & QUAD_HIDDEN_BIT ? exponent + QUAD_BIAS : 0;
    }
    high = (signbit(value) ? UINT64_C(1) << 63 : 0) | biased << QUAD_HIGH_BITS | (high & (QUAD_HIDDEN_BIT - 1));
    memcpy(external, (uint64_t[]){htobe64(high), htobe64(low)}, 2 * sizeof high);
}

static void read_quad(uint8_t *native, const uint8_t *external)
{
    uint64_t words[2];
    memcpy(words, external, sizeof words);
    uint64_t high = be64toh(words[0]), low = be64toh(words[1]), top = high & (QUAD_HIDDEN_BIT - 1);
    int biased = (int)(high >> QUAD_HIGH_BITS & QUAD_SPECIAL);
    long double value = top || low ? NAN : INFINITY;
    if (biased != QUAD_SPECIAL)
        value = scalbnl((long double)(biased ? top | QUAD_HIDDEN_BIT : top) + scalbnl((long double)low, -64),
                        (biased ? biased : 1) - QUAD_BIAS - QUAD_HIGH_BITS);
    value = high >> 63 ? -value : value;
    memcpy(native, &value, sizeof value);
}

/* Gives a big-endian integer another width. False if it does not fit. */
static bool resize_integer(uint8_t *to, int to_width, const uint8_t *from, int from_width, bool is_signed)
{
    int kept = (int)min64(to_width, from_width);
    const uint8_t *low = from + from_width - kept;
    uint8_t fill = is_signed && *low & 0x80 ? 0xff : 0;
    memset(to, fill, to_width - kept);
    memcpy(to + to_width - kept, low, kept);
    while (from < low && *from == fill)
        from++;
    return from == low;
}

static bool convert_integer(const struct predefined *element, uint8_t *native, uint8_t *external, bool packing)
{
    uint8_t big[sizeof(uint64_t)] = {0};
    bool is_signed = element->operand >= OPERAND_I8 && element->operand <= OPERAND_I128;
    int width = element->size, external_width = predefined_external_size(element);
    if (packing) {
        reorder(big, native, width, width);
        return resize_integer(external, external_width, big, width, is_signed);
    }
    bool fits = resize_integer(big, width, external, external_width, is_signed);
    reorder(native, big, width, width);
    return fits;
}

/* Returns how many of the elements it could convert. */
static int64_t convert_run(const struct predefined *element, uint8_t *native, uint8_t *external, int64_t count,
                           bool packing)
{
    int parts = element->operand >= OPERAND_HALF_COMPLEX && element->operand <= OPERAND_QUAD_COMPLEX ? 2 : 1;
    int64_t width = element->size / parts, external_width = predefined_external_size(element) / parts;
    if (element->operand == OPERAND_LONG_DOUBLE || element->operand == OPERAND_LONG_DOUBLE_COMPLEX) {
        for (int64_t i = 0; i < count * parts; i++)
            if (packing)
                write_quad(external + i * external_width, native + i * width);
            else
                read_quad(native + i * width, external + i * external_width);
    } else if (width == external_width) {
        reorder(packing ? external : native, packing ? native : external, count * element->size, (int)width);
    } else {
        for (int64_t i = 0; i < count; i++)
            if (!convert_integer(element, native + i * width, external + i * external_width, packing))
                return i;
    }
    return count;
}

int external_convert(bool packing, const struct datatype *type, void *base, int64_t *offset, int64_t end,
                     uint8_t *external, int64_t *room)
{
    uint8_t native[PIECE_BYTES];
    while (*offset < end) {
        int64_t run_end = *offset + min64(end - *offset, sizeof native);
        const struct predefined *element = run_at(type->shape.layout, *offset, &run_end);
        int external_size = predefined_external_size(element);
        int64_t count = min64((run_end - *offset) / element->size, *room / external_size);
        if (count == 0)
            break;
        if (packing)
            datatype_pack(type, base, *offset, native, count * element->size);
        int64_t done = convert_run(element, native, external, count, packing);
        if (!packing)
            datatype_unpack(type, base, *offset, native, done * element->size);
        *offset += done * element->size;
        *room -= done * external_size;
        external += done * external_size;
        if (done < count)
            return fail(MPI_ERR_CONVERSION,
                        "element %" PRId64 " is too large for the %d bytes that %s has %s; use a wider type",
                        layout_elements_in(type->shape.layout, *offset), packing ? external_size : element->size,
                        element->name, packing ? "in external32" : "on this machine");
    }
    return MPI_SUCCESS;
}
