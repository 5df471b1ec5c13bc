/* Runs the integer kernels of ../arm/kernels and some awkward control flow on RV32 Linux, with no C library.
   It prints one checksum for each. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

void alias_update(uint32_t *dst, const uint32_t *src, const uint32_t *w, int n);
void bignum_mul(uint32_t *r, const uint32_t *a, const uint32_t *b, int n);
void chacha(uint32_t *s, int n);
void fir8(int16_t *y, const int16_t *x, const int16_t *c, int n);
void luma6(uint8_t *dst, const uint8_t *src, int n);
uint32_t narrow_hash(const uint32_t *p, uint32_t h, int n);
void rgb2yiq(uint8_t *out, const uint8_t *in, int n);
void sha256_rounds(uint32_t *s, const uint32_t *w, const uint32_t *k, int n);

#define WORDS 512
static uint32_t x[WORDS], y[WORDS], z[WORDS];
uint32_t seed = 1, total;

static long system_call(long number, long first, long second, long third)
{
    register long a7 asm("a7") = number, a0 asm("a0") = first, a1 asm("a1") = second, a2 asm("a2") = third;
    asm volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2) : "memory");
    return a0;
}

static uint32_t draw(void) { return (seed = seed * 1664525 + 1013904223) >> 7; }

__attribute__((noinline)) static void report(uint32_t sum)
{
    char line[9];
    for (int i = 0; i < WORDS; i++) {
        sum = sum * 31 + (x[i] ^ y[i] * 3 ^ z[i] * 5);
        x[i] = draw(), y[i] = draw(), z[i] = draw() & 0x0fff0fff;
    }
    for (int i = 0; i < 8; i++)
        line[i] = "0123456789abcdef"[sum >> 4 * i & 15];
    line[8] = '\n';
    system_call(64, 1, (long)line, sizeof line);
}

__attribute__((noinline)) uint32_t by_table(uint32_t a, uint32_t b)
{
    switch (a % 8) {
    case 0: return a * b + total;
    case 1: total += b / (a | 1); /* fall through */
    case 2: return x[b % WORDS] - y[a % WORDS] * b;
    case 3: z[a % WORDS] = b; return z[b % WORDS];
    case 5: return (uint32_t)((uint64_t)a * b >> 32) ^ seed;
    case 6: return (int32_t)b % 1000 < (int32_t)a;
    default: return ~a;
    }
}

__attribute__((noinline)) uint32_t by_label(const uint32_t *code, uint32_t sum)
{
    static const void *const steps[] = {&&add, &&scale, &&mix, &&stop};
    goto *steps[*code++ % 3];
add:   sum += code[1] * code[2]; goto *steps[*code++ % 3];
scale: sum = sum * 7 + code[3]; goto *steps[*code++ % 4];
mix:   sum ^= sum >> 5 ^ *code; goto *steps[*code++ % 4];
stop:  return sum;
}

__attribute__((noinline)) uint32_t variadic(int count, ...)
{
    uint32_t copies[count], sum = 0;
    va_list list;
    va_start(list, count);
    for (int i = 0; i < count; i++)
        copies[i] = va_arg(list, uint32_t);
    va_end(list);
    for (int i = 0; i < count; i++)
        sum = sum * copies[count - 1 - i] + copies[i];
    return sum;
}

uint32_t recursive(uint32_t (*leaf)(uint32_t, uint32_t), int depth, uint32_t a)
{
    return depth ? recursive(leaf, depth - 1, a * 3) * recursive(leaf, depth - 1, a + 5) + a : leaf(a, draw());
}

void _start(void)
{
    report(0);
    alias_update(x + 1, x, x + 2, 9), report(0);
    bignum_mul(x, y, z, 5), report(0);
    chacha(x, 4), report(0);
    fir8((int16_t *)x, (int16_t *)z, (int16_t *)z + 100, 7), report(0);
    luma6((uint8_t *)x, (uint8_t *)y + 64, 6), report(0);
    report(narrow_hash(x, 7, 11));
    rgb2yiq((uint8_t *)x, (uint8_t *)y, 20), report(0);
    sha256_rounds(x, y, z, 3), report(0);
    report(recursive(by_table, 6, 1));
    report(by_label(x, 3));
    report(variadic(10, x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9]));
    system_call(93, 0, 0, 0);
}
