/* What C makes a compiler write beyond a leaf loop. The program prints a hash for each part, which scheduling must not
 * change. It needs -funwind-tables and NEON. */

#include <alloca.h>
#include <arm_neon.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unwind.h>

#define APART __attribute__((noinline, noclone))

static uint32_t words[64];
static __thread uint32_t own;

APART static uint32_t next(uint32_t x) { return x * 2654435761u + (x >> 13) + 1; }

/* A jump table, and a callee in the same file whose scratch registers the caller knows. */
APART uint32_t interpret(int steps) {
    uint32_t a = 1, b = 2;
    for (int pc = 0; pc < steps; pc++) {
        switch (words[pc % 64] % 9) {
        case 0: a += b * 3; break;
        case 1: b ^= a >> 3; break;
        case 2: a = next(a) - b; break;
        case 3: b -= words[a % 64]; /* falls through */
        case 4: a = a << 5 | a >> 27; break;
        case 6: words[b % 64] += a; break;
        case 7: b = a > b ? a : b + 7; break;
        default: a++;
        }
    }
    return a ^ b;
}

APART uint32_t thread(int steps) {
    static void *const moves[] = {&&add, &&turn, &&add, &&stir};
    uint32_t a = 5;
add:
    a += words[steps % 64];
turn:
    a = a << 3 | a >> 29;
stir:
    a ^= a >> 7;
    if (--steps) goto *moves[a % 4];
    return a;
}

APART double average(int count, ...) {
    va_list rest;
    double sum = 0;
    va_start(rest, count);
    for (int i = 0; i < count; i++) sum += i % 2 ? va_arg(rest, double) : (double)va_arg(rest, int64_t);
    va_end(rest);
    return sum / count;
}

APART uint32_t grow(int count) {
    uint32_t *low = alloca(4 * count), high[count], sum = 0;
    for (int i = 0; i < count; i++) low[i] = next(i), high[count - 1 - i] = words[i] + low[i / 2];
    for (int i = 0; i < count; i++) sum = sum * 33 + (low[i] ^ high[i]);
    return sum;
}

struct record {
    int16_t keys[9];
    int64_t total;
    unsigned small : 5, large : 19;
};

/* Arguments that start in registers and end on the stack, and a result in memory. */
APART struct record pass(int by, struct record record, int64_t extra, char last) {
    for (int i = 0; i < 9; i++) record.total += record.keys[(i * by) % 9] *= last;
    record.total = record.total / (extra | 1) + (record.total << by);
    record.small += by, record.large ^= record.total;
    return record;
}

/* Loops with several ways in. */
APART uint32_t tangle(uint32_t a, uint32_t b) {
    uint32_t i = 0, j = 0, k = 0;
    if (a & 1) goto middle;
    if (a & 2) goto inner;
    for (; i < 5; i++) {
        for (j = 0; j < 4; j++) {
            b += words[i + j];
        middle:
            for (k = 0; k < 3; k++) {
                a = a * 5 + b;
            inner:
                if ((b ^= a >> k) % 7 == 0) b = next(b);
            }
        }
    }
    return a + b + i + j + k;
}

APART float filter(const uint32_t *in, int count) {
    float32x4_t sum = vdupq_n_f32(0);
    for (int i = 0; i < count; i += 8) {
        uint16x4x2_t halves = vld2_u16((const uint16_t *)(in + i));
        uint32x4_t wide = vmlal_u16(vshrq_n_u32(vld1q_u32(in + i + 4), 9), halves.val[0], vrev64_u16(halves.val[1]));
        sum = vmlaq_n_f32(sum, vcvtq_n_f32_u32(wide, 20), vgetq_lane_f32(sum, 1) / (1 << 20) + (int)(in[i] >> 20) / 256.0f);
    }
    return vgetq_lane_f32(sum, 0) - vgetq_lane_f32(sum, 3) * vgetq_lane_f32(sum, 2);
}

static jmp_buf escape;

APART static void dive(int depth) {
    own += depth;
    if (depth > 3) longjmp(escape, depth);
    if (own < 100) dive(depth + 1);
    own++;
}

APART uint32_t jump(void) {
    if (!setjmp(escape)) dive(0);
    return __atomic_add_fetch(&words[0], own, __ATOMIC_SEQ_CST);
}

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *frames) {
    (void)context;
    return ++*(int *)frames < 50 ? _URC_NO_REASON : _URC_END_OF_STACK;
}

APART int frames(void) {
    int count = 0;
    _Unwind_Backtrace(count_frame, &count);
    return count;
}

/* An unwinder walks through frames that scheduling has built anew. */
APART double nest(int depth, double x) { return depth ? nest(depth - 1, x / 2) * x + words[depth] % 3 : frames(); }

int main(void) {
    struct record record = {{1, 2, 3, 4, 5, 6, 7, 8, 9}, 10, 11, 12};
    for (int i = 0; i < 64; i++) words[i] = next(next(i));
    record = pass(4, pass(2, record, 77, 3), -5, 7);
    printf("%x %x %x %x\n", interpret(500), thread(100), grow(23), jump());
    printf("%x %x %x\n", tangle(1, 2), tangle(2, 3), tangle(4, 5));
    printf("%llx %x %x %d\n", (long long)record.total, record.small, record.large, record.keys[4]);
    printf("%a %a %a\n", average(5, 1ll, 2.5, 3ll << 33, 4.25, -5ll), filter(words, 64), nest(4, 3));
}
