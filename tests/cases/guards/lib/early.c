// An unguarded library, whose constructor runs before the runtime's.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t length;

__attribute__((constructor)) static void start(void) {
    char *text = memset(malloc(1000), 'a', 1000);
    snprintf(text, 1000, "%s %d", "early", 1);
    length = strlen(text);
    free(text);
}

size_t early_length(void) { return length; }
void library_fill(void *block, size_t size) { memset(block, 0, size); }

// It shares only its name with libc's function, which fills a large struct.
long sysinfo(const char *byte) { return *byte; }
long call_namesake(void *pointer) { return sysinfo(pointer); }
