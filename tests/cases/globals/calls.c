// A library call is bounded by the global in which its pointer lies, whatever comes next.
//@ build: gcc -O0
//@ build: gcc -O2 no-pie
//@ build: gcc -O2 stripped -rdynamic
//@ build: clang -O2 lld
//@ macos build: clang -O0 classic
//@ macos build: clang -O2 chained
//@ bug copy_into: global-buffer-overflow "WRITE of size 33" "0 bytes after 32-byte global variable 'middle'"
//@ bug copy_from_inside: global-buffer-overflow "READ of size 9" "32-byte global variable 'middle'"
//@ bug string: global-buffer-overflow WRITE "32-byte global variable 'middle'"
//@ bug constant: global-buffer-overflow "READ of size 33" "32-byte global variable 'digits'"
//@ bug zeroed: global-buffer-overflow "WRITE of size 25" "24-byte global variable 'zeroes'"
//@ ok: nothing_at_the_end
#include "case.h"

char low[32] = "low", middle[32] = "middle", high[32] = "high";
const char letters[32] = "abc", digits[32] = "012", signs[32] = "+-";

static void show_all(void) {
    show((long)(checksum(low, 32) + checksum(middle, 32) + checksum(high, 32)));
}

SCENARIO(copy_into) {
    memcpy(opaque(&middle[0]), filled(64), 32 + bug);
    show_all();
}

SCENARIO(copy_from_inside) {
    show((long)checksum(memcpy(filled(64), opaque(&middle[24]), 8 + bug), 8));
}

SCENARIO(string) {
    strcpy(opaque(&middle[0]), opaque(&"a string of thirty-two letters.."[!bug]));
    show_all();
}

SCENARIO(constant) { show((long)checksum(memcpy(filled(64), opaque(&digits[0]), 32 + bug), 32)); }

char zeroes[24] = {0};

SCENARIO(zeroed) { show((long)checksum(memcpy(opaque(&zeroes[0]), filled(64), 24 + bug), 24)); }

SCENARIO(nothing_at_the_end) {
    memcpy(opaque(middle + 32), opaque(digits + 32), opaque(0ul));
    show(snprintf(opaque(middle + 32), opaque(0ul), "%s", letters) + signs[bug]);
}
