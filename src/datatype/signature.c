/* Digesting type signatures. The low byte names the first basic type; for a mix, a hash of the sequence lies above. */
#include "datatype/signature.h"

#include "datatype/predefined.h"

#include <stdio.h>

enum {
    ELEMENT_BITS = 8,
    ELEMENT_MASK = (1 << ELEMENT_BITS) - 1,
    HASHES = 65535,
    DEPTH_LIMIT = 256 /* bounds the recursion; data that is nested deeper counts as untyped */
};

/* A polynomial in the elements, so that it does not depend on how a type groups them. */
struct digest {
    uint64_t hash, power;
    uint8_t first; /* 0 while it is empty, as no typed element has that number */
    bool is_mixed, is_untyped;
};

static const struct digest empty = {.power = 1};

static struct digest join(struct digest left, struct digest right)
{
    return (struct digest){left.hash * right.power + right.hash, left.power * right.power,
                           left.first ? left.first : right.first,
                           left.is_mixed || right.is_mixed || (left.first && right.first && left.first != right.first),
                           left.is_untyped || right.is_untyped};
}

static struct digest repeat(struct digest part, int64_t count)
{
    struct digest whole = empty;
    for (; count; count /= 2, part = join(part, part))
        if (count % 2)
            whole = join(whole, part);
    return whole;
}

static struct digest digest_array(const struct layout *node, int64_t bytes, int depth);

/* Of the first `bytes` of one node. Part of an element counts as all of it. */
static struct digest digest_node(const struct layout *node, int64_t bytes, int depth)
{
    if (depth == DEPTH_LIMIT)
        return (struct digest){.is_untyped = true};
    if (node->kind == LAYOUT_BASIC) {
        MPI_Datatype handle = predefined_element(node->element)->handle;
        return (struct digest){mix64(node->element), 0x9e3779b97f4a7c15, node->element, false,
                               handle == MPI_BYTE || handle == MPI_PACKED};
    }
    if (node->kind != LAYOUT_STRUCT)
        return digest_array(node->child, bytes, depth + 1);
    struct digest whole = empty;
    for (int64_t block = 0; block < node->count && node->offsets[block] < bytes; block++) {
        int64_t length = min64(bytes, node->offsets[block + 1]) - node->offsets[block];
        whole = join(whole, digest_array(node->members[block].child, length, depth + 1));
    }
    return whole;
}

static struct digest digest_array(const struct layout *node, int64_t bytes, int depth)
{
    int64_t count = bytes / node->size, rest = bytes % node->size;
    struct digest whole = count ? repeat(digest_node(node, node->size, depth), count) : empty;
    return rest ? join(whole, digest_node(node, rest, depth)) : whole;
}

uint32_t signature_of_data(const struct datatype *type, int64_t bytes)
{
    struct digest digest = type->shape.layout ? digest_array(type->shape.layout, bytes, 0) : empty;
    if (digest.is_untyped)
        return SIGNATURE_UNTYPED;
    return (digest.is_mixed ? (uint32_t)(mix64(digest.hash) % HASHES + 1) << ELEMENT_BITS : 0) | digest.first;
}

uint32_t signature_of_any_count(const struct datatype *type)
{
    uint32_t signature = signature_of_data(type, type->size);
    return signature >> ELEMENT_BITS ? SIGNATURE_UNTYPED : signature;
}

const char *signature_text(uint32_t signature, char text[static SIGNATURE_TEXT_BYTES])
{
    const char *first = predefined_element(signature & ELEMENT_MASK)->name;
    if (signature >> ELEMENT_BITS)
        (void)snprintf(text, SIGNATURE_TEXT_BYTES, "a mix of types (hash %04x) that starts with %s",
                       signature >> ELEMENT_BITS, first);
    else
        (void)snprintf(text, SIGNATURE_TEXT_BYTES, "%s", first);
    return text;
}
