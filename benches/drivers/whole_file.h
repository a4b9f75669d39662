#pragma once

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static inline void *allocate(size_t size) {
  void *block = malloc(size);
  if (!block)
    err(1, "malloc");
  return block;
}

/* The file's contents, followed by a zero byte that `size` does not count. */
static inline char *read_whole_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  struct stat status;
  if (!file || fstat(fileno(file), &status) != 0)
    err(1, "%s", path);
  *size = status.st_size;
  char *contents = allocate(*size + 1);
  if (fread(contents, 1, *size, file) != *size)
    errx(1, "%s: short read", path);
  contents[*size] = 0;
  fclose(file);
  return contents;
}
