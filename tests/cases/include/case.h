// The frame of every C and C++ case: `prog SCENARIO ok|bug` runs one scenario, `prog` lists them.
#pragma once

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

// The byte that redzones and released blocks hold.
#define POISON 0xF5

#define CHECK(condition)                                                                       \
    do {                                                                                       \
        if (!(condition)) {                                                                    \
            fprintf(stderr, "line %d: %s is false (errno %d)\n", __LINE__, #condition, errno); \
            _exit(99);                                                                         \
        }                                                                                      \
    } while (0)

#ifdef __cplusplus
#define AUTO auto
#else
#define AUTO __auto_type
#endif

// The same value, about which the compiler now knows nothing.
#define opaque(value)                                           \
    ({                                                          \
        AUTO opaque_value = (value);                            \
        __asm__ volatile("" : "+r"(opaque_value) : : "memory"); \
        opaque_value;                                           \
    })

// 1 when the scenario is to commit its bug, 0 in its correct twin.
static volatile int bug;

struct scenario {
    const char *name;
    void (*run)(void);
};
static struct scenario scenarios[128];
static size_t scenario_count;

#define SCENARIO(label)                                               \
    static NOINLINE void scenario_##label(void);                      \
    __attribute__((constructor)) static void register_##label(void) { \
        scenarios[scenario_count].name = #label;                      \
        scenarios[scenario_count++].run = scenario_##label;           \
    }                                                                 \
    static NOINLINE void scenario_##label(void)

// A heap block that holds 1, 2, 3 and so on.
static inline unsigned char *filled(size_t size) {
    unsigned char *block = (unsigned char *)opaque(malloc(opaque(size)));
    CHECK(block);
    for (size_t i = 0; i < size; i++) block[i] = (unsigned char)(i % 100 + 1);
    return opaque(block);
}

static inline unsigned long checksum(const void *bytes, size_t size) {
    unsigned long sum = 0;
    for (size_t i = 0; i < size; i++) sum = sum * 31 + ((const unsigned char *)bytes)[i];
    return sum;
}

static inline void show(long value) { printf("%ld\n", value); }

// Proves that the code around it is guarded: reads a block's last byte or, as the bug, the next.
// Only a check in that very code can notice, because a read leaves no damage to find later.
#define PLANTED_SIZE 24
static volatile unsigned char *planted_block;
#define PLANT() ((int)planted_block[PLANTED_SIZE - 1 + bug])

int main(int argc, char **argv) {
    for (size_t i = 0; i < scenario_count; i++) {
        if (argc != 3) {
            puts(scenarios[i].name);
        } else if (strcmp(argv[1], scenarios[i].name) == 0) {
            setvbuf(stdout, NULL, _IONBF, 0);
            bug = strcmp(argv[2], "bug") == 0;
            planted_block = filled(PLANTED_SIZE);
            scenarios[i].run();
            puts("finished");
        }
    }
    return 0;
}
