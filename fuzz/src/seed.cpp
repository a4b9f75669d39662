// A little of everything that the rewriter analyses. It is never run.
extern "C" void *memcpy(void *, const void *, __SIZE_TYPE__);
extern "C" int puts(const char *);

struct Shape {
    virtual ~Shape() { puts("gone"); }
    virtual int area(int scale) const { return scale * sides[scale]; }
    int sides[4];
};

char names[40];
static int table[12], counter;
thread_local long depth;

static inline void keep(void *pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

__attribute__((constructor)) static void start() { table[counter++] = 1; }

__attribute__((noinline)) int choose(int key, int *values) {
    switch (key) {
        case 0: return values[3];
        case 1: return puts(names);
        case 2: return table[values[0]];
        case 3: return values[1] ? values[2] : values[4];
        case 4: throw key;
        case 5: return depth++;
        case 6: return __atomic_fetch_add(values, 1, __ATOMIC_SEQ_CST);
        case 7: return counter--;
    }
    return 0;
}

__attribute__((noinline)) int interpret(const unsigned char *code) {
    static void *const steps[] = {&&add, &&stop};
    int sum = 0;
add:
    sum += *code++;
    goto *steps[*code & 1];
stop:
    return sum;
}

__attribute__((noinline)) void copy(const char *text, int size) {
    char fixed[24], *grown = (char *)__builtin_alloca(size);
    long words[5];
    memcpy(fixed, text, size);
    for (int index = 0; index < size; index++) grown[index] = fixed[index] + names[index];
    keep(grown), keep(words);
}

int main(int count, char **arguments) {
    int values[8] = {count};
    try {
        Shape shape, *any = &shape;
        keep(&any);
        copy(arguments[0], any->area(count));
        return choose(count, values);
    } catch (int key) {
        return key + interpret((unsigned char *)arguments[1]);
    }
}
