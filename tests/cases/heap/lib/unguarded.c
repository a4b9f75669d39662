void unguarded_store(char *address) { *address = 1; }
