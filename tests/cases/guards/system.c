//@ build: common
//@ flags: -D_GNU_SOURCE -fno-builtin -U_FORTIFY_SOURCE -pthread -fexceptions
//@ library: lib/early.c -fno-builtin -fno-plt
//@ bug reads receives scatters records line: heap-buffer-overflow "WRITE of size 6"
//@ bug writes gathers message put_records put_line path variable: heap-buffer-overflow "READ of size 6"
//@ bug status descriptors date: heap-buffer-overflow "WRITE of size"
//@ bug from_library in_handler: heap-buffer-overflow "WRITE of size 13"
//@ ok: bad_pointers cancelled namesake absent_names
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>

#include "guards.h"

size_t early_length(void);
const char *early_text(void);
__attribute__((weak)) size_t strlcpy(char *, const char *, size_t);
void library_fill(void *block, size_t size);
long call_namesake(void *pointer);

static int holding(const char *text) { return holding_bytes(text, strlen(text)); }

SCENARIO(reads) { show(read(holding("123456"), tight(6), SIZE(99))); }
SCENARIO(receives) { show(recv(holding("123456"), tight(6), SIZE(99), 0)); }
SCENARIO(scatters) {
    struct iovec parts[] = {{filled(2), 2}, {tight(6), 99}, {filled(1), 99}};
    show(readv(holding("12345678"), parts, 3));
}
SCENARIO(records) { show(fread(tight(6), 2, SIZE(99), fdopen(holding("123456"), "r"))); }
SCENARIO(line) { puts(fgets(tight(6), opaque(99), fdopen(holding("1234\n56"), "r"))); }

SCENARIO(writes) { show(write(holding(""), tight(6), 6)); }
SCENARIO(gathers) { show(writev(holding(""), &(struct iovec){tight(6), 6}, 1)); }
SCENARIO(message) {
    struct msghdr header = {.msg_iov = &(struct iovec){tight(6), 6}, .msg_iovlen = 1};
    show(sendmsg(holding(""), &header, 0));
}
SCENARIO(put_records) { show(fwrite(TEXT("hello"), 2, 3, stdout)); }
SCENARIO(put_line) { puts(TEXT("hello")); }
SCENARIO(path) { show(open(TEXT("/none"), O_RDONLY)); }
SCENARIO(variable) { show(getenv(TEXT("UNSET")) != NULL); }

SCENARIO(status) { show(stat("/", (struct stat *)tight(sizeof(struct stat)))); }
SCENARIO(descriptors) { show(pipe((int *)tight(8))); }
SCENARIO(date) { show(strftime(tight(5), SIZE(99), "%Y", gmtime(&(time_t){0}))); }

SCENARIO(from_library) {
    show(early_length());
    library_fill(tight(13), 13);
}
static char *handler_block;
static void fill_in_handler(int number) { memset(handler_block, number, 13); }
SCENARIO(in_handler) {
    handler_block = tight(13);
    signal(SIGUSR1, fill_in_handler);
    raise(SIGUSR1);
}

SCENARIO(bad_pointers) {
    void *wild = opaque((void *)16);
    CHECK(read(holding("1"), wild, 1) == -1 && errno == EFAULT);
    CHECK(write(holding(""), wild, 1) == -1 && errno == EFAULT);
    CHECK(writev(holding(""), wild, 1) == -1 && errno == EFAULT);
    CHECK(sendmsg(holding(""), wild, 0) == -1 && errno == EFAULT);
    CHECK(open(wild, O_RDONLY) == -1 && errno == EFAULT);
    CHECK(write(-1, filled(1), SIZE(99)) == -1 && errno == EBADF);
}

static void *read_forever(void *descriptor) {
    pthread_cleanup_push((void (*)(void *))(void (*)(void))puts, "cleaned up");
    show(read(*(int *)descriptor, filled(1), SIZE(99)));
    pthread_cleanup_pop(0);
    return NULL;
}
SCENARIO(cancelled) {
    int ends[2];
    pthread_t thread;
    CHECK(pipe(ends) == 0 && pthread_create(&thread, NULL, read_forever, ends) == 0);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
}
SCENARIO(namesake) { show(call_namesake(filled(1))); }
SCENARIO(absent_names) {
    show(dlsym(RTLD_DEFAULT, "__isoc23_strtol") != NULL);
    show(dlsym(RTLD_DEFAULT, "strlcpy") != NULL);
    show(strlcpy != NULL);
    puts(early_text());
}
