/* Calls libsodium and libgcrypt for the record layer. */
#include "net/cipher.h"

#include "base/diagnostic.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/settings.h"

#include <dlfcn.h>
#include <endian.h>
#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>

/* libgcrypt's numbers, which are part of its ABI. So a build needs none of its files. */
enum { GCRY_CIPHER_AES128 = 7, GCRY_CIPHER_MODE_OCB = 11, GCRYCTL_FINALIZE = 5 };
enum { AES_KEY_BYTES = 16 };

static struct {
    const char *(*check_version)(const char *least);
    unsigned (*cipher_open)(void **handle, int algorithm, int mode, unsigned flags);
    void (*cipher_close)(void *handle);
    unsigned (*cipher_setkey)(void *handle, const void *key, size_t bytes);
    unsigned (*cipher_setiv)(void *handle, const void *nonce, size_t bytes);
    unsigned (*cipher_ctl)(void *handle, int command, void *buffer, size_t bytes);
    unsigned (*cipher_encrypt)(void *handle, void *to, size_t room, const void *from, size_t bytes);
    unsigned (*cipher_decrypt)(void *handle, void *to, size_t room, const void *from, size_t bytes);
    unsigned (*cipher_gettag)(void *handle, void *tag, size_t bytes);
    unsigned (*cipher_checktag)(void *handle, const void *tag, size_t bytes);
} gcry;

static atomic_bool was_sought, has_ocb;

#ifdef SHARED_SODIUM
static void tune_sodium(void)
{
    if (sodium_init() < 0)
        die("libsodium cannot be initialized");
}
#else
/* libsodium's own also ends in abort(), but links sodium_init, and with that 170 KB of other ciphers. */
void sodium_misuse(void)
{
    abort();
}

/* These are the parts of sodium_init that choose the code for this CPU. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int _crypto_stream_chacha20_pick_best_implementation(void), _crypto_onetimeauth_poly1305_pick_best_implementation(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void tune_sodium(void)
{
    _sodium_runtime_get_cpu_features();
    _crypto_stream_chacha20_pick_best_implementation();
    _crypto_onetimeauth_poly1305_pick_best_implementation();
}
#endif

/* Without such instructions AES is the slower cipher, and its timing depends on the key. */
static bool cpu_has_aes(void)
{
#if defined __x86_64__
    return __builtin_cpu_supports("aes");
#elif defined __aarch64__
    return getauxval(AT_HWCAP) & HWCAP_AES;
#else
    return false;
#endif
}

#define FIND(name) (*(void **)&gcry.name = dlsym(library, "gcry_" #name))

/* It leaves libgcrypt's options, and the end of its initialization, to the program. In FIPS mode there is no OCB. */
static void *load_gcrypt(void *argument UNUSED)
{
    /* A static program would get a second C library, and valgrind would list the blocks that libgcrypt never frees. */
    bool is_static_program = !dlsym(RTLD_DEFAULT, "malloc");
    if (!cpu_has_aes() || is_static_program || process_is_under_valgrind())
        return NULL;
    void *library = dlopen("libgcrypt.so.20", RTLD_LAZY), *handle;
    if (library && FIND(check_version) && FIND(cipher_open) && FIND(cipher_close) && FIND(cipher_setkey) &&
        FIND(cipher_setiv) && FIND(cipher_ctl) && FIND(cipher_encrypt) && FIND(cipher_decrypt) && FIND(cipher_gettag) &&
        FIND(cipher_checktag) && gcry.check_version("1.8.0") &&
        gcry.cipher_open(&handle, GCRY_CIPHER_AES128, GCRY_CIPHER_MODE_OCB, 0) == 0) {
        gcry.cipher_close(handle);
        has_ocb = true;
    }
    return NULL;
}

void cipher_load(void)
{
    if (!atomic_exchange(&was_sought, true))
        load_gcrypt(NULL);
}

void cipher_load_late(void)
{
    pthread_t thread;
    if (settings.encrypt == ENCRYPT_FALSE || atomic_exchange(&was_sought, true) ||
        process_try_thread(&thread, load_gcrypt, NULL, "tutti-cipher") != 0)
        return;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
        pthread_detach(thread);
}

uint8_t cipher_offer(void)
{
    return (uint8_t)(1 << CIPHER_CHACHA20_POLY1305 | has_ocb << CIPHER_AES_OCB |
                     (settings.encrypt == ENCRYPT_FALSE) << CIPHER_NONE);
}

enum cipher_kind cipher_choose(uint8_t offer, uint8_t other_offer)
{
    enum cipher_kind kind = CIPHER_NONE;
    while (kind != CIPHER_CHACHA20_POLY1305 && !(offer & other_offer & 1 << kind))
        kind--;
    return kind;
}

const char *cipher_name(enum cipher_kind kind)
{
    return kind == CIPHER_NONE ? "none" : kind == CIPHER_AES_OCB ? "AES-128-OCB" : "ChaCha20-Poly1305";
}

void cipher_derive(uint8_t result[static CIPHER_KEY_BYTES], const uint8_t *secret, size_t secret_bytes,
                   const void *context, size_t context_bytes)
{
    static const uint8_t no_salt[crypto_auth_hmacsha256_KEYBYTES];
    uint8_t extracted[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256(extracted, secret, secret_bytes, no_salt);
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, extracted, sizeof extracted);
    crypto_auth_hmacsha256_update(&state, context, context_bytes);
    crypto_auth_hmacsha256_update(&state, &(uint8_t){1}, 1);
    crypto_auth_hmacsha256_final(&state, result);
}

/* To go on could send plain text. */
static void require(unsigned error)
{
    if (error)
        die("libgcrypt has failed to encrypt or decrypt, with error %u", error);
}

void cipher_start(struct cipher *cipher, enum cipher_kind kind, const uint8_t key[static CIPHER_KEY_BYTES])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cipher->ocb = NULL;
    if (kind != CIPHER_AES_OCB)
        pthread_once(&once, tune_sodium);
    else if (gcry.cipher_open(&cipher->ocb, GCRY_CIPHER_AES128, GCRY_CIPHER_MODE_OCB, 0) != 0)
        die_of_memory("the cipher of a connection");
    cipher_set_key(cipher, key);
}

void cipher_set_key(struct cipher *cipher, const uint8_t key[static CIPHER_KEY_BYTES])
{
    memcpy(cipher->key, key, CIPHER_KEY_BYTES);
    if (cipher->ocb)
        require(gcry.cipher_setkey(cipher->ocb, key, AES_KEY_BYTES));
}

void cipher_stop(struct cipher *cipher)
{
    if (cipher->ocb)
        gcry.cipher_close(cipher->ocb);
    sodium_memzero(cipher, sizeof *cipher);
}

struct nonce {
    uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

/* Big-endian, as OCB is made for nonces that count in their last bits. */
static struct nonce begin_message(struct cipher *cipher, uint64_t number)
{
    struct nonce nonce = {0};
    memcpy(nonce.bytes + sizeof nonce - sizeof number, &(uint64_t){htobe64(number)}, sizeof number);
    if (cipher->ocb) {
        require(gcry.cipher_setiv(cipher->ocb, nonce.bytes, sizeof nonce));
        require(gcry.cipher_ctl(cipher->ocb, GCRYCTL_FINALIZE, NULL, 0));
    }
    return nonce;
}

void cipher_encrypt(struct cipher *cipher, uint64_t nonce, void *to, const void *from, size_t length, uint8_t *tag)
{
    struct nonce padded = begin_message(cipher, nonce);
    if (cipher->ocb) {
        require(gcry.cipher_encrypt(cipher->ocb, to, length, from, length));
        require(gcry.cipher_gettag(cipher->ocb, tag, CIPHER_TAG_BYTES));
    } else {
        crypto_aead_chacha20poly1305_ietf_encrypt_detached(to, tag, NULL, from, length, NULL, 0, NULL, padded.bytes,
                                                           cipher->key);
    }
}

bool cipher_decrypt(struct cipher *cipher, uint64_t nonce, void *to, const void *from, size_t length,
                    const uint8_t *tag)
{
    struct nonce padded = begin_message(cipher, nonce);
    if (!cipher->ocb)
        return crypto_aead_chacha20poly1305_ietf_decrypt_detached(to, NULL, from, length, tag, NULL, 0, padded.bytes,
                                                                  cipher->key) == 0;
    require(gcry.cipher_decrypt(cipher->ocb, to, length, from, length));
    if (gcry.cipher_checktag(cipher->ocb, tag, CIPHER_TAG_BYTES) == 0)
        return true;
    memset(to, 0, length);
    return false;
}
