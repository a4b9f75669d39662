struct pair { long first; char second[3]; };
struct flexible { int length; char text[]; };

__attribute__((noinline)) void use(void *pointer) { __asm__ volatile("" : : "r"(pointer) : "memory"); }

static inline __attribute__((always_inline)) void inlined(void) {
    short inner[7];
    use(inner);
}

void sample(int length) {
    int grid[3][5];
    struct pair pair;
    struct flexible flexible;
    char variable[length];
    {
        double scalar;
        use(&scalar);
    }
    use(grid);
    use(&pair);
    use(&flexible);
    use(variable);
    inlined();
}

int main(void) { sample(9); }
