// `compute LIBRARY JOB ok|bug` gives a real library work to do, and prints digests of the results.
// The bug is that the input has been released.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 96, SIZE = SIDE * SIDE * 3, ROOM = 2 * SIZE };

static void *library;
static unsigned char *input, *packed, *unpacked;

// Every function here takes and gives only integers and pointers.
#define CALL(name, ...) call(#name, (uintptr_t[8]){__VA_ARGS__})
#define P(pointer) ((uintptr_t)(pointer))

static uintptr_t call(const char *name, const uintptr_t with[8]) {
    typedef uintptr_t word;
    word (*function)(word, word, word, word, word, word, word, word) = dlsym(library, name);
    return function(with[0], with[1], with[2], with[3], with[4], with[5], with[6], with[7]);
}

static void check(int condition, const char *what) {
    if (condition) return;
    printf("failed: %s\n", what);
    exit(1);
}

static void digest(const void *bytes, size_t size) {
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++) sum = sum * 1000003 + ((const unsigned char *)bytes)[i];
    printf("%zu %llx\n", size, (unsigned long long)sum);
}

static void came_back(size_t size) {
    check(size == SIZE && memcmp(input, unpacked, SIZE) == 0, "the round trip");
    memset(unpacked, 0, SIZE);
}

static void zlib(void) {
    printf("%x %x\n", (unsigned)CALL(adler32, 1, P(input), SIZE), (unsigned)CALL(crc32, 0, P(input), SIZE));
    for (uintptr_t level = 1; level <= 9; level += 4) {
        size_t size = ROOM, restored = SIZE;
        CALL(compress2, P(packed), P(&size), P(input), SIZE, level);
        digest(packed, size);
        CALL(uncompress, P(unpacked), P(&restored), P(packed), size);
        came_back(restored);
    }
}

static void lzma(void) {
    enum { SHA256 = 10 };
    printf("%lx\n", CALL(lzma_crc64, P(input), SIZE, 0));
    for (uintptr_t preset = 0; preset <= 4; preset += 4) {
        size_t size = 0, taken = 0, restored = 0, limit = SIZE_MAX;
        CALL(lzma_easy_buffer_encode, preset, SHA256, 0, P(input), SIZE, P(packed), P(&size), ROOM);
        digest(packed, size);
        int (*decode)(size_t *, int, void *, void *, size_t *, size_t, void *, size_t *, size_t) =
            dlsym(library, "lzma_stream_buffer_decode");
        decode(&limit, 0, NULL, packed, &taken, size, unpacked, &restored, SIZE);
        came_back(restored);
    }
}

static void webp(void) {
    unsigned char *image;
    size_t (*encode)(void *, int, int, int, float, void *) = dlsym(library, "WebPEncodeRGB");
    size_t size = encode(input, SIDE, SIDE, SIDE * 3, 75, &image);
    digest(image, size);
    check(CALL(WebPDecodeRGBInto, P(image), size, P(unpacked), SIZE, SIDE * 3) != 0, "decoding");
    digest(unpacked, SIZE);
    size = CALL(WebPEncodeLosslessRGB, P(input), SIDE, SIDE, SIDE * 3, P(&image));
    digest(image, size);
    CALL(WebPDecodeRGBInto, P(image), size, P(unpacked), SIZE, SIDE * 3);
    came_back(SIZE);
}

static void sodium(void) {
    enum { TAG = 16 };
    unsigned char key[32], public[32], secret[64], signature[64];
    CALL(crypto_shorthash, P(key), P(input), SIZE, P(packed));
    digest(key, 8);
    CALL(crypto_generichash, P(key), sizeof key, P(input), SIZE, 0, 0);
    CALL(crypto_sign_seed_keypair, P(public), P(secret), P(key));
    CALL(crypto_sign_detached, P(signature), 0, P(input), SIZE, P(secret));
    digest(signature, sizeof signature);
    check((int)CALL(crypto_sign_verify_detached, P(signature), P(input), SIZE, P(public)) == 0, "verifying");
    CALL(crypto_secretbox_easy, P(packed), P(input), SIZE, P(public), P(key));
    digest(packed, SIZE + TAG);
    CALL(crypto_secretbox_open_easy, P(unpacked), P(packed), SIZE + TAG, P(public), P(key));
    came_back(SIZE);
}

// Mostly assembly, with its tables among its code.
static void crypto(void) {
    uint64_t state[64], vector[2] = {0};
    uintptr_t base = CALL(BN_bin2bn, P(input), 128), power = CALL(BN_bin2bn, P(input + 128), 128);
    uintptr_t modulus = CALL(BN_bin2bn, P(input + 256), 128), result = CALL(BN_new, 0);
    CALL(BN_set_bit, modulus, 0);
    check((int)CALL(BN_mod_exp, result, base, power, modulus, CALL(BN_CTX_new, 0)), "exponentiation");
    digest(packed, (unsigned)CALL(BN_bn2bin, result, P(packed)));
    CALL(SHA256_Init, P(state)), CALL(SHA256_Update, P(state), P(input), SIZE), CALL(SHA256_Final, P(packed), P(state));
    digest(packed, 32);
    CALL(SHA512_Init, P(state)), CALL(SHA512_Update, P(state), P(input), SIZE), CALL(SHA512_Final, P(packed), P(state));
    digest(packed, 64);
    CALL(AES_set_encrypt_key, P(input), 256, P(state));
    CALL(AES_cbc_encrypt, P(input), P(packed), SIZE, P(state), P(vector), 1);
    digest(packed, SIZE);
    vector[0] = vector[1] = 0;
    CALL(AES_set_decrypt_key, P(input), 256, P(state));
    CALL(AES_cbc_encrypt, P(packed), P(unpacked), SIZE, P(state), P(vector), 0);
    came_back(SIZE);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {{"zlib", zlib}, {"lzma", lzma}, {"webp", webp}, {"sodium", sodium}, {"crypto", crypto}};
    check(argc == 4 && (library = dlopen(argv[1], RTLD_NOW)), "opening the library");
    input = malloc(SIZE), packed = calloc(ROOM, 1), unpacked = calloc(SIZE, 1);
    for (unsigned i = 0; i < SIZE; i++) input[i] = (unsigned char)(i / 7 + (i * i >> 9) % 5 * (i % 3));
    if (strcmp(argv[3], "bug") == 0) free(input);
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        if (strcmp(argv[2], jobs[i].name) != 0) continue;
        jobs[i].run();
        puts("finished");
    }
}
