// Behaves as the first word of its standard input says, and then prints the rest.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
enum { IS_ASAN = 1 };
#else
enum { IS_ASAN = 0 };
#endif

// Reports give it the name and the file that the test asks for.
void overflow(void) __asm__("\"<img src=x onerror=alert(1)>\"");

int main(int argc, char **argv) {
    char mood[16] = "";
    if (scanf("%15s", mood) != 1) return 2;
    if (strcmp(mood, "name") == 0) puts(argv[argc - 1]);
    if (strcmp(mood, "random") == 0) printf("%d\n", getpid());
    if (strcmp(mood, "status") == 0) return IS_ASAN ? 4 : 3;
    if (strcmp(mood, "differ") == 0) putchar('0' + IS_ASAN);
    if (strcmp(mood, "overflow") == 0) overflow();
    if (strcmp(mood, "crash") == 0) return *(volatile char *)(long)argc;
    if (strcmp(mood, "child") == 0 && fork() == 0) overflow();
    if (strcmp(mood, "hang") == 0) {
        FILE *file = fopen("hanging.new", "w");
        if (!file || fprintf(file, "%d", getpid()) < 0 || fclose(file) != 0) return 2;
        rename("hanging.new", "hanging");
        pause();
    }
    wait(NULL);
    for (int byte; (byte = getchar()) != EOF;) putchar(byte);
}

#line 1 "<b>\033[31m.c"
void overflow(void) {
    volatile char *volatile bytes = malloc(8);
    bytes[8] = 1;
}
