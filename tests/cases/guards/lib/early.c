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

__attribute__((weak)) size_t strlcpy(char *, const char *, size_t);
__attribute__((weak)) size_t strlcat(char *, const char *, size_t);
static char joined[8] = "stale";

// Whichever way it goes, the text is the same.
__attribute__((constructor)) static void join(void) {
    if (!strlcpy || !strlcat) strcpy(joined, "one two");
    else if (strlcpy(joined, "one", 8) != 3 || strlcat(joined, " two three", 8) != 13) abort();
}
const char *early_text(void) { return joined; }

// The resolver runs even earlier, while the runtime has yet to be relocated.
static size_t good_length(void) { return length; }
static size_t (*choose(void))(void) {
    char text[8];
    memset(text, 0, sizeof text);
    strcpy(text, "early");
    return strlen(text) == 5 && strcmp(text, "early") == 0 && !getenv("UNSET") ? good_length : NULL;
}
static size_t chosen_length(void) __attribute__((ifunc("choose")));

size_t early_length(void) { return chosen_length(); }
void library_fill(void *block, size_t size) { memset(block, 0, size); }

// It shares only its name with libc's function, which fills a large struct.
long sysinfo(const char *byte) { return *byte; }
long call_namesake(void *pointer) { return sysinfo(pointer); }
