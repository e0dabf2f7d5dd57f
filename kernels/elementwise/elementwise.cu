// y = a function of a, b and c (see elementwise/pointwise.h), over `chunks` chunks.
//
// A block takes THREADS * DEPTH neighbouring chunks, and issues all its loads before it uses one.
// Moves each input and the output once. Beside a stream of writes, load_once is 5% slower on an
// H200 than a load that L2 treats like any other.

typedef float Value;

// The bound keeps the divisor in the range of the division's fast path.
INLINE float times_sigmoid(float factor, float z) {
    return factor / (1.0f + fast_exp2(fminf(z * -LOG2_E, 64.0f)));
}

#include "elementwise/pointwise.h"

KERNEL(THREADS, 1)(GLOBAL const Chunk* a, GLOBAL const Chunk* b, GLOBAL const Chunk* c,
                   GLOBAL Chunk* y, u32 chunks) {
    u32 start = block_index() * (THREADS * DEPTH) + thread_index();
    Chunk loaded[DEPTH][INPUTS];
    UNROLL for (int d = 0; d < DEPTH; d++) {
        u32 at = smaller(start + d * THREADS, chunks - 1);
        UNROLL for (int input = 0; input < INPUTS; input++) {
            loaded[d][input] = load_past_l1((input == 0 ? a : input == 1 ? b : c) + at);
        }
    }
    UNROLL for (int d = 0; d < DEPTH; d++) {
        float values[INPUTS][ACTS_PER_CHUNK];
        UNROLL for (int input = 0; input < INPUTS; input++) unpack(loaded[d][input], values[input]);
        UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) {
            values[0][i] = pointwise(values[0][i], values[1 % INPUTS][i], values[2 % INPUTS][i]);
        }
        if (start + d * THREADS < chunks) store_chunk(y + start + d * THREADS, pack(values[0]));
    }
}
