// E2M1 weights, against activations that matmul/quantise_blocks.cu has made int8. Doubled, their
// magnitudes are the integers 0, 1, 2, 3, 4, 6, 8 and 12.
//
// Byte j of a block holds its elements j and j + X_RUN / 2. X_ELEMENT says which element of a run
// of x lies at each position, so that x is in the order in which the weights come out.

#define X_PER_W 2
#define CHUNKS_PER_SCALE 1

#include "formats/pieces.h"

#ifndef OPENCL

#define X_ELEMENT(position) ((position) / 2 + (position) % 2 * (X_RUN / 2))

// Four codes look their magnitudes up at once. A code whose sign is set asks for the sign of its
// entry instead, and so gets 0.
INLINE u32 positive_weights(u32 four_codes) { return permute_bytes(0x03020100u, 0x0c080604u, four_codes); }

// The product of `count` words of codes, from word `first` on.
INLINE int dot_words(const Acts* x, Chunk w, int first, int count) {
    int positive = 0, negative = 0;
    UNROLL for (int i = 2 * first; i < 2 * (first + count); i++) {
        u32 codes = w.word[i / 2] >> i % 2 * 16, xs = x->chunk[i / 4].word[i % 4];
        positive = dot4(xs, positive_weights(codes), positive);
        negative = dot4(xs, positive_weights(codes ^ 0x8888u), negative);
    }
    return positive - negative;
}

#else

#define X_ELEMENT(position) ((position) / 8 * 4 + (position) % 4 + (position) / 4 % 2 * (X_RUN / 2))

// OpenCL has no permutation of bytes, so the low nibbles of all four are worked out side by side.
INLINE u32 signed_weights(u32 codes) {
    const u32 ONES = 0x01010101u;
    u32 index = codes & 7 * ONES, past_four = index & (index >> 2 & ONES) * 3;
    u32 magnitude = index + past_four + ((index + ONES) >> 2 & 2 * ONES);
    u32 negated = (128 * ONES - magnitude) ^ 128 * ONES;
    return bitselect(magnitude, negated, (codes >> 3 & ONES) * 255);
}

INLINE int dot_words(const Acts* x, Chunk w, int first, int count) {
    int sum = 0;
    UNROLL for (int i = 2 * first; i < 2 * (first + count); i++) {
        sum = dot4(x->chunk[i / 4].word[i % 4], signed_weights(w.word[i / 2] >> i % 2 * 4), sum);
    }
    return sum;
}

#endif
