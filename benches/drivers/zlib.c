/* Compresses a file to standard output, and checks that it expands again. */
#include "whole_file.h"
#include <string.h>
#include <zlib.h>

int main(int argc, char **argv) {
  if (argc != 2)
    errx(2, "usage: zlib FILE");
  size_t size;
  Bytef *original = (Bytef *)read_whole_file(argv[1], &size);
  uLongf packed_size = compressBound(size), expanded_size = size;
  Bytef *packed = allocate(packed_size), *expanded = allocate(size);
  if (compress(packed, &packed_size, original, size) != Z_OK ||
      uncompress(expanded, &expanded_size, packed, packed_size) != Z_OK ||
      expanded_size != size || memcmp(original, expanded, size) != 0)
    errx(1, "the round trip failed");
  fwrite(packed, 1, packed_size, stdout);
  free(expanded);
  free(packed);
  free(original);
}
