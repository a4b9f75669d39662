// No padding lies between these.
int low[8] = {1}, table[8] = {1, 2, 3, 4, 5, 6, 7, 8}, high[8] = {1};
extern int table_alias[8] __attribute__((alias("table")));
char zeroed[32], also_zeroed[32];
long scalar;
int *table_end = table + 8;
const char *names[2] = {"first", "second"};

int read_table(int index) { return table[index] + low[0] - high[0]; }
int read_from_end(int back) { return table_end[-back]; }
void write_zeroed(int index) { zeroed[index] = also_zeroed[0] + 1; }
const char *name(int index) { return names[index]; }
void set_scalar(long value) { scalar = value; }
