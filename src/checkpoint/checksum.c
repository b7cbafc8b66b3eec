/* XXH64, as its specification defines it. */
#include "checkpoint/checksum.h"

#include "base/memory.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIME1 0x9e3779b185ebca87U
#define PRIME2 0xc2b2ae3d27d4eb4fU
#define PRIME3 0x165667b19e3779f9U
#define PRIME4 0x85ebca77c2b2ae63U
#define PRIME5 0x27d4eb2f165667c5U
#define FIRST_LANES PRIME1 + PRIME2, PRIME2, 0, 0 - PRIME1

/* A piece stays in the second-level cache between its reading and its summing. */
enum { STRIPE_BYTES = 32, PIECE_BYTES = 256 << 10, FLUSH_BYTES = 16 << 20 };

static uint64_t rotate(uint64_t value, int bits)
{
    return value << bits | value >> (64 - bits);
}

static uint64_t word_at(const char *bytes, size_t length)
{
    uint64_t word = 0;
    memcpy(&word, bytes, length);
    return le64toh(word);
}

static uint64_t step(uint64_t lane, uint64_t word)
{
    return rotate(lane + word * PRIME2, 31) * PRIME1;
}

/* Returns the bytes after the last whole stripe. */
static const char *add_stripes(uint64_t lanes[static 4], const char *bytes, size_t length)
{
    uint64_t a = lanes[0], b = lanes[1], c = lanes[2], d = lanes[3];
    for (; length >= STRIPE_BYTES; length -= STRIPE_BYTES, bytes += STRIPE_BYTES) {
        a = step(a, word_at(bytes, 8));
        b = step(b, word_at(bytes + 8, 8));
        c = step(c, word_at(bytes + 16, 8));
        d = step(d, word_at(bytes + 24, 8));
    }
    lanes[0] = a, lanes[1] = b, lanes[2] = c, lanes[3] = d;
    return bytes;
}

static uint64_t finish(const uint64_t lanes[static 4], const char *rest, uint64_t total)
{
    uint64_t sum = PRIME5, left = total % STRIPE_BYTES;
    if (total >= STRIPE_BYTES) {
        sum = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
        for (int i = 0; i < 4; i++)
            sum = (sum ^ step(0, lanes[i])) * PRIME1 + PRIME4;
    }
    sum += total;
    for (; left >= 8; left -= 8, rest += 8)
        sum = rotate(sum ^ step(0, word_at(rest, 8)), 27) * PRIME1 + PRIME4;
    for (; left >= 4; left -= 4, rest += 4)
        sum = rotate(sum ^ word_at(rest, 4) * PRIME1, 23) * PRIME2 + PRIME3;
    for (; left; left--, rest++)
        sum = rotate(sum ^ word_at(rest, 1) * PRIME5, 11) * PRIME1;
    sum = (sum ^ sum >> 33) * PRIME2;
    sum = (sum ^ sum >> 29) * PRIME3;
    return sum ^ sum >> 32;
}

uint64_t checksum_of(const void *bytes, size_t length)
{
    uint64_t lanes[] = {FIRST_LANES};
    const char *rest = add_stripes(lanes, bytes, length);
    return finish(lanes, rest, length);
}

static bool read_fully(int file, char *bytes, size_t length, int64_t position)
{
    for (ssize_t count; length; length -= (size_t)count, bytes += count, position += count) {
        errno = ENODATA;
        if ((count = TEMP_FAILURE_RETRY(pread(file, bytes, length, position))) <= 0)
            return false;
    }
    return true;
}

bool checksum_of_file(int file, int64_t start, int64_t end, bool flushes, uint64_t *sum)
{
    uint64_t lanes[] = {FIRST_LANES};
    char *piece = allocate(PIECE_BYTES, 1);
    const char *rest = piece;
    bool is_read = true;
    for (int64_t position = start; is_read && position < end; position += PIECE_BYTES) {
        if (flushes && position % FLUSH_BYTES == 0)
            sync_file_range(file, position, FLUSH_BYTES, SYNC_FILE_RANGE_WRITE);
        size_t length = (size_t)min64(PIECE_BYTES, end - position);
        if ((is_read = read_fully(file, piece, length, position)))
            rest = add_stripes(lanes, piece, length);
    }
    if (is_read)
        *sum = finish(lanes, rest, (uint64_t)(end - start));
    free(piece);
    return is_read;
}

bool checksum_of_path(const char *path, uint64_t *sum)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool is_read = fstat(file, &status) == 0 && checksum_of_file(file, 0, status.st_size, false, sum);
    close(file);
    return is_read;
}
