// An error path releases a block that its caller releases too.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) void apply(char *setting) {
  if (!strchr(setting, '=')) {
    free(setting);
    puts("ignored a setting without a value");
  }
}

int main(int argc, char **argv) {
  char *setting = strdup(argc > 1 ? argv[1] : "verbose");
  apply(setting);
  free(setting);
  puts("done");
}
