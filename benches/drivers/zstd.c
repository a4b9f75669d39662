/* Compresses a file to standard output, and checks that it expands again. */
#include "whole_file.h"
#include <string.h>
#include <zstd.h>

static size_t checked(size_t result) {
  if (ZSTD_isError(result))
    errx(1, "%s", ZSTD_getErrorName(result));
  return result;
}

int main(int argc, char **argv) {
  if (argc != 4)
    errx(2, "usage: zstd LEVEL WORKER_THREADS FILE");
  size_t size;
  char *original = read_whole_file(argv[3], &size);
  size_t capacity = ZSTD_compressBound(size);
  char *packed = allocate(capacity), *expanded = allocate(size);
  ZSTD_CCtx *context = ZSTD_createCCtx();
  checked(ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, atoi(argv[1])));
  checked(ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, atoi(argv[2])));
  /* Jobs this small give every worker a share of a modest input. */
  checked(ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, 4 << 20));
  size_t packed_size = checked(ZSTD_compress2(context, packed, capacity, original, size));
  ZSTD_freeCCtx(context);
  if (checked(ZSTD_decompress(expanded, size, packed, packed_size)) != size ||
      memcmp(original, expanded, size) != 0)
    errx(1, "the round trip failed");
  fwrite(packed, 1, packed_size, stdout);
  free(expanded);
  free(packed);
  free(original);
}
