/* Runs an SQL script on a database in memory, and prints the rows. */
#include "whole_file.h"
#include <sqlite3.h>

static int print_row(void *, int columns, char **values, char **) {
  for (int i = 0; i < columns; i++)
    printf("%s%c", values[i] ? values[i] : "", i + 1 < columns ? '|' : '\n');
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 2)
    errx(2, "usage: sqlite SCRIPT");
  size_t size;
  char *script = read_whole_file(argv[1], &size);
  sqlite3 *database;
  if (sqlite3_open(":memory:", &database) != SQLITE_OK ||
      sqlite3_exec(database, script, print_row, NULL, NULL) != SQLITE_OK)
    errx(1, "%s", sqlite3_errmsg(database));
  sqlite3_close(database);
  free(script);
}
