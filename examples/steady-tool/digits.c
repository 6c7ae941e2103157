#include <ctype.h>
#include <stdio.h>

int main(void) {
    long digits = 0;
    for (int c; (c = getchar()) != EOF;) digits += isdigit(c) != 0;
    return printf("%ld\n", digits) < 0;
}
