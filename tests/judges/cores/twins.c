// Calls each pair of functions in the table `twins` on the same memory, and names those that leave it different.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef void function(uint8_t *memory, uint8_t *other, long trips);
struct twin { const char *name; function *before, *after; long is_apart; };
extern const struct twin twins[];

enum { WORDS = 16384 };
static _Alignas(64) uint64_t memory[WORDS], first[WORDS];

// The compiler keeps these in preserved registers across the call, so a function that changes one is found out.
#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define HOLD(n) uint64_t word##n = seed + n; double real##n = seed + n; asm volatile("" : "+r"(word##n), FLOAT(real##n));
#define TEST(n) asm volatile("" : "+r"(word##n), FLOAT(real##n)); is_kept &= word##n == seed + n && real##n == seed + n;
#ifdef __aarch64__
#define FLOAT "+w"
#else
#define FLOAT "+f"
#endif

// Returns whether the preserved registers are as they were.
__attribute__((noinline)) static int run(function *call, long is_apart, long trips, uint64_t seed) {
    uint64_t state = seed;
    for (int i = 0; i < WORDS; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        memory[i] = state ^ state >> 29;
    }
    int is_kept = 1;
    EACH(HOLD)
    call((uint8_t *)&memory[WORDS / 4], (uint8_t *)&memory[is_apart ? 3 * WORDS / 4 : WORDS / 4 + 4], trips);
    EACH(TEST)
    return is_kept;
}

int main(void) {
    int failures = 0;
    for (const struct twin *twin = twins; twin->name; twin++) {
        for (long trips = 1; trips <= 7; trips += trips < 4 ? 1 : 3) {
            run(twin->before, twin->is_apart, trips, trips);
            memcpy(first, memory, sizeof memory);
            int is_kept = run(twin->after, twin->is_apart, trips, trips);
            if (!is_kept || memcmp(first, memory, sizeof memory)) {
                printf("%s: %s differ after %ld trips\n", twin->name, is_kept ? "results" : "preserved registers", trips);
                failures++;
                break;
            }
        }
    }
    return failures > 0;
}
