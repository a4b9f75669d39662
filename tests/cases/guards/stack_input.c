// Input that overflows a buffer on the stack destroys the redzone before the call can be judged.
//@ build: common
//@ build: gcc -O2 stripped
//@ flags: -D_GNU_SOURCE -fno-builtin -U_FORTIFY_SOURCE
//@ bug reads receives scatters records: stack-buffer-overflow "WRITE of size 200"
//@ bug message: stack-buffer-overflow "WRITE of size 200"
//@   not-emulated: the emulator fails a call whose header the input has overwritten
//@ bug line word: stack-buffer-overflow "WRITE of size 201"
//@ bug line_with_zero: stack-buffer-overflow WRITE
//@ ok: poison_as_input
#include <sys/socket.h>
#include <sys/uio.h>

#include "guards.h"

enum { ROOM = 32, MOST = 200 };

// Its first bytes are `start`. In the twin, it all fits with a terminator.
static NOINLINE int input_of(int filler, const char start[2]) {
    static char text[MOST];
    memcpy(memset(text, filler, MOST), start, 2);
    return holding_bytes(text, bug ? MOST : ROOM - 1);
}

static int input(void) { return input_of('a', "aa"); }

#define FILLS(name, call)       \
    SCENARIO(name) {            \
        char buffer[ROOM];      \
        show((size_t)(call));   \
        show(*opaque(&*buffer)); \
    }
#define VECTOR (&(struct iovec){buffer, SIZE(999)})
#define STREAM(descriptor) fdopen(descriptor, "r")

FILLS(reads, read(input(), buffer, SIZE(999)))
FILLS(receives, recv(input(), buffer, SIZE(999), 0))
FILLS(scatters, readv(input(), VECTOR, 1))
FILLS(message, recvmsg(input(), (&(struct msghdr){.msg_iov = VECTOR, .msg_iovlen = 1}), 0))
FILLS(records, fread(buffer, 1, SIZE(999), STREAM(input())))
FILLS(line, !fgets(buffer, opaque(999), STREAM(input())))
FILLS(word, fscanf(STREAM(input()), "%s", buffer))
FILLS(line_with_zero, !fgets(buffer, opaque(999), STREAM(input_of('a', "a"))))
FILLS(poison_as_input, !fgets(buffer, opaque(999), STREAM(input_of(POISON, "aa"))))
