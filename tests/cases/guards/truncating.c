//@ build: common
//@ flags: -fno-builtin -U_FORTIFY_SOURCE
//@ library: lib/bsd.c -fno-builtin
//@ bug copy_to cut_short: heap-buffer-overflow "WRITE of size 6" "in strlcpy"
//@ bug copy_from: heap-buffer-overflow "READ of size 6" "in strlcpy"
//@ bug append_to: heap-buffer-overflow "WRITE of size 4" "in strlcat"
//@ bug append_to_full: heap-buffer-overflow "READ of size 5" "in strlcat"
//@ ok: no_room
#include "guards.h"

size_t strlcpy(char *, const char *, size_t);
size_t strlcat(char *, const char *, size_t);

SCENARIO(copy_to) { show(strlcpy(tight(6), "hello", 99)); }
SCENARIO(cut_short) { show(strlcpy(tight(6), "hello there", 6)); }
SCENARIO(copy_from) { show(strlcpy((char *)filled(2), TEXT("hello"), 2)); }
SCENARIO(append_to) { show(strlcat(strcpy(tight(6), "he"), "llo", 99)); }
SCENARIO(append_to_full) { show(strlcat(BARE("hello"), "there", 5)); }
SCENARIO(no_room) { show(strlcpy(NULL, "hello", 0) + strlcat(NULL, "hello", 0)); }
