// A key-value server with a big heap, and a client that keeps it busy through a socket. Half of the
// requests read a value and half replace one. Prints the seconds spent serving.
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "timing.h"

enum { FEWEST_WORDS = 8, MOST_WORDS = 128, PIPELINE = 32, LINK_SPACING = 4 };

struct message {
    uint64_t key, words[FEWEST_WORDS];
};

static uint64_t **values;
static size_t count;
static int ends[2];

static size_t size_of(size_t key) {
    return (FEWEST_WORDS + scrambled(key) % (MOST_WORDS - FEWEST_WORDS + 1)) * sizeof(uint64_t);
}

static void *allocate(size_t size) {
    void *block = malloc(size);
    if (!block) err(1, "malloc");
    return block;
}

// With links, every fourth word points to a value with an even key, and those are never replaced.
static void fill(size_t bytes, int has_links) {
    for (size_t total = 0; total < bytes; count++) total += size_of(count);
    values = allocate(count * sizeof *values);
    for (size_t key = 0; key < count; key++) values[key] = allocate(size_of(key));
    for (size_t key = 0; key < count; key++)
        for (size_t word = 0; word < size_of(key) / sizeof(uint64_t); word++) {
            uint64_t data = scrambled(key * MOST_WORDS + word);
            int is_link = has_links && word % LINK_SPACING == 0;
            values[key][word] = is_link ? (uintptr_t)values[data % count & ~(size_t)1] : data;
        }
}

// Gives the bytes that it released.
static size_t handle(struct message *message) {
    uint64_t **value = &values[message->key];
    if (message->key % 2 == 0) {
        memcpy(message->words, *value, sizeof message->words);
        return 0;
    }
    size_t size = size_of(message->key);
    uint64_t *fresh = memcpy(allocate(size), *value, size);
    for (size_t word = 0; word < FEWEST_WORDS; word++)
        if (word % LINK_SPACING != 0) fresh[word] = message->words[word];
    free(*value);
    *value = fresh;
    return size;
}

static void *run_client(void *unused) {
    struct message batch[PIPELINE] = {0};
    uint64_t sent = 0;
    do {
        for (size_t i = 0; i < PIPELINE; i++) batch[i].key = scrambled(sent++) % count;
    } while (send(ends[1], batch, sizeof batch, MSG_NOSIGNAL) > 0 &&
             (sent == PIPELINE || recv(ends[1], batch, sizeof batch, 0) > 0));
    return unused;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: store MIB plain|linked");
    size_t bytes = strtoul(argv[1], NULL, 10) << 20;
    fill(bytes, strcmp(argv[2], "linked") == 0);
    pthread_t client;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) err(1, "socketpair");
    if (pthread_create(&client, NULL, run_client, NULL) != 0) errx(1, "no thread for the client");

    double start = wall_seconds();
    struct message batch[PIPELINE];
    for (size_t released = 0; released < bytes;) {
        if (recv(ends[0], batch, sizeof batch, 0) != sizeof batch) err(1, "recv");
        for (size_t i = 0; i < PIPELINE; i++) released += handle(&batch[i]);
        if (send(ends[0], batch, sizeof batch, 0) != sizeof batch) err(1, "send");
    }
    printf("%f\n", wall_seconds() - start);
    close(ends[0]);
    return pthread_join(client, NULL);
}
