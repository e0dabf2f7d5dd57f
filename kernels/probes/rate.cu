// Keeps one arithmetic unit busy from registers: in each of `turns` turns, every thread issues
// REPEATS instructions on each of CHAINS independent accumulators. Operands are not zeros.

KERNEL(THREADS, 1)(GLOBAL float* out, u32 turns) {
    // Small numbers of either sign, whether read as f32, or as pairs of f16 or bf16.
    __attribute__((unused)) u32 a[8], b[8];
    UNROLL for (u32 i = 0; i < 8; i++) {
        a[i] = ((thread_index() * 16 + i + turns) * 0x9e3779b9u & 0x83ff83ffu) | 0x38003800u;
        b[i] = (a[i] * 0x85ebca6bu & 0x83ff83ffu) | 0x38003800u;
    }
    SUM acc[CHAINS][8];
    UNROLL for (int i = 0; i < CHAINS * 8; i++) acc[i / 8][i % 8] = (SUM)(i % 8 < ACCUMULATORS ? i + 1 : 0);

    NO_UNROLL for (u32 turn = 0; turn < turns; turn++) {
        UNROLL for (int i = 0; i < REPEATS * CHAINS; i++) {
            SUM* sum = acc[i % CHAINS];
            INSTRUCTION;
        }
    }
    float total = 0.0f;
    UNROLL for (int i = 0; i < CHAINS * 8; i++) total += (float)acc[i / 8][i % 8];
    if (total == 0.12345f) *out = total;
}
