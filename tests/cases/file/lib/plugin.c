int call_back(int (*callback)(void)) { return callback() + 1; }
