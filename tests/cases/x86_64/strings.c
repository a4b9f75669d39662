// String instructions are checked for the bytes that they really touch.
//@ build: gcc -O2 stripped
//@ bug load_one copy_from copy_from_backwards scan_unterminated compare_equal: heap-buffer-overflow READ
//@ bug store_one copy_to fill_words fill_backwards fill_over_neighbours: heap-buffer-overflow WRITE
//@ bug copy_from_released: heap-use-after-free READ
//@ ok: count_of_zero scan_stops_early compare_stops_early
#include "x86_64.h"

static char outside[1024];

ACCESS(load_one, 4, "mov rsi, rdi; lodsd")
ACCESS(store_one, 8, "stosq")
ACCESS(fill_words, 400, "mov ecx, 50; rep stosq; add rax, rcx")
ACCESS(fill_backwards, 400, "add rdi, 398; mov ecx, 200; std; rep stosw; cld")

// Each takes a block in rdi, a count in rsi and other memory in rdx.
FUNCTION(copy_in, "mov rcx, rsi; mov rsi, rdx; rep movsb; mov rax, rcx")
FUNCTION(copy_out, "mov rcx, rsi; mov rsi, rdi; mov rdi, rdx; rep movsb; mov rax, rcx")
FUNCTION(copy_out_backwards,
         "mov rcx, rsi; mov rsi, rdi; mov rdi, rdx; std; rep movsb; cld; mov rax, rcx")
FUNCTION(scan, "mov rcx, rsi; xor eax, eax; repne scasb; setz al; lea rax, [rax + rcx * 2]")
FUNCTION(compare,
         "mov rcx, rsi; mov rsi, rdx; xor eax, eax; repe cmpsb; seta al; lea rax, [rax + rcx * 2]")

SCENARIO(copy_to) { show(copy_in(vector_block(100, 1), 100 + bug, outside)); }

SCENARIO(copy_from) {
    copy_out(filled(100), 100 + bug, outside);
    show(checksum(outside, sizeof outside));
}

SCENARIO(copy_from_backwards) {
    copy_out_backwards(filled(100) + 99, 100 + bug, outside + 500);
    show(checksum(outside, sizeof outside));
}

SCENARIO(copy_from_released) {
    unsigned char *block = filled(100);
    if (bug) free(opaque(block));
    show(copy_out(block, 100, outside));
}

// Whatever the slots' size, both ends are likely to be addressable.
SCENARIO(fill_over_neighbours) {
    unsigned char *blocks[64];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(16);
    show(copy_in(blocks[32], bug ? 2 * 96 + 8 : 16, outside));
}

SCENARIO(count_of_zero) {
    show(copy_in(NULL, 0, NULL));
    show(copy_out(filled(16) + 16, 0, NULL));
    show(compare(page_end(), 0, NULL) / 2);
}

SCENARIO(scan_unterminated) { show(scan(filled(100), 100 + bug, NULL)); }

SCENARIO(scan_stops_early) {
    unsigned char *text = vector_block(10, 1), *end = page_end();
    text[9] = end[-1] = 0;
    show(scan(text, -1, NULL));
    show(scan(end - 10, -1, NULL));
}

SCENARIO(compare_equal) { show(compare(filled(100), 100 + bug, filled(200))); }

SCENARIO(compare_stops_early) {
    unsigned char *text = filled(10);
    text[9] = 0;
    show(compare(text, 1000, filled(20)));
    show(compare(filled(20), 1000, text));
}
