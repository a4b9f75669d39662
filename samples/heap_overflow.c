// A copy of a string has no room for its terminator.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) char *shout(const char *text) {
  char *loud = malloc(strlen(text)); // One byte short.
  char *next = loud;
  while (*text)
    *next++ = toupper((unsigned char)*text++);
  *next = '\0';
  return loud;
}

int main(int argc, char **argv) {
  char *loud = shout(argc > 1 ? argv[1] : "hello");
  puts(loud);
  free(loud);
}
