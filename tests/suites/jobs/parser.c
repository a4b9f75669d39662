// Prints the length of the name in a file that holds `NAME=VALUE`.
#include <stdio.h>

int parse_name(const char *text);

char text[256];

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "r") : stdin;
    if (!file || !fread(text, 1, sizeof text - 1, file))
        return 2;
    printf("%d\n", parse_name(text));
    return fclose(file);
}
