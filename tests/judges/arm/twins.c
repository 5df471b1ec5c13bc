/* Runs many pairs of functions in one process, and names each pair whose two differ.
 *
 * Link it with twins.s and with a table `twins`. Both of a pair start with the same registers, flags, stack and memory,
 * and must end with the same results, preserved registers and memory. */

#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TRIALS = 6, REGION_WORDS = 4096, SECONDS = 20 };

/* The layout is known to twins.s. */
struct registers {
    uint64_t d[32];
    uint32_t r[13], flags, stack[4];
};

struct world {
    struct registers registers;
    uint32_t global[2];
    uint32_t memory[3 * REGION_WORDS];
};

extern const struct twin {
    const char *name;
    void *before, *after;
    int is_apart;
} twins[];

void judge_call(void *function, struct registers *registers);
uint32_t judge_global[2];

static struct world start, now, expected;
static sigjmp_buf rescue;

static uint32_t next(void) {
    static uint32_t state = 1;
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
    return state;
}

/* Any bits, a small number, or a float of modest size, which arithmetic does not turn into NaN at once. */
static void fill(void *place, size_t bytes, int kind) {
    for (size_t offset = 0; offset < bytes; offset += 4) {
        uint32_t word = kind == 0 ? next() : kind == 1 ? next() % 8 - 3 : (next() & 0x81ffffff) | 0x3e000000;
        memcpy((char *)place + offset, &word, 4);
    }
}

static void prepare(const struct twin *twin, int trial) {
    uint32_t *pointers[] = {&start.registers.r[0], &start.registers.r[1], &start.registers.stack[0]};
    fill(&start.registers, sizeof start.registers, trial % 3);
    start.registers.flags = next() & 0xf00f0000;
    for (int which = 0; which < 3; which++) {
        int middle = (twin->is_apart ? which : 1) * REGION_WORDS + REGION_WORDS / 2;
        fill(&start.memory[middle - 32], 384, trial % 3);
        *pointers[which] = (uint32_t)&now.memory[middle + next() % 8];
    }
}

static void give_up(int signal) { siglongjmp(rescue, signal); }

/* Whether the function came back. What a call may change is then cleared. */
static int run(void *function) {
    now = start;
    memcpy(judge_global, start.global, sizeof judge_global);
    if (sigsetjmp(rescue, 1)) return 0;
    alarm(SECONDS);
    judge_call(function, &now.registers);
    memcpy(now.global, judge_global, sizeof judge_global);
    memset(&now.registers.d[16], 0, 16 * 8);
    now.registers.r[2] = now.registers.r[3] = 0;
    return 1;
}

static const char *verdict(const struct twin *twin) {
    for (int trial = 0; trial < TRIALS; trial++) {
        prepare(twin, trial);
        if (!run(twin->before)) return "the source crashes";
        expected = now;
        if (!run(twin->after)) return "the output crashes";
        if (memcmp(&now.registers, &expected.registers, sizeof now.registers)) return "registers differ";
        if (memcmp(&now, &expected, sizeof now)) return "memory differs";
    }
    return NULL;
}

int main(void) {
    static char spare_stack[1 << 16];
    int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGALRM}, failures = 0;
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    for (size_t which = 0; which < sizeof signals / sizeof *signals; which++)
        sigaction(signals[which], &(struct sigaction){.sa_handler = give_up, .sa_flags = SA_ONSTACK}, NULL);
    fill(&start, sizeof start, 0);
    for (const struct twin *twin = twins; twin->name; twin++) {
        const char *fault = verdict(twin);
        if (fault) failures += printf("%s: %s\n", twin->name, fault) > 0;
    }
    return failures > 0;
}
