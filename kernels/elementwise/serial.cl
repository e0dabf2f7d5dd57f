// y = a function of a, b and c (see elementwise/pointwise.h), over `vectors` whole vectors and `rest` more
// elements.
//
// A block takes PIECE neighbouring vectors. Moves each input and the output once.

#include "serial/lanes.h"
#include "serial/exponential.h"

typedef float16 Value;

INLINE float16 times_sigmoid(float16 factor, float16 z) {
    // The bound keeps products from becoming subnormal, which some processors take slowly.
    float16 small = exponential(larger(-larger(z, -z), -44.0f));
    return (z < 0.0f ? factor * small : factor) / (1.0f + small);
}

#include "elementwise/pointwise.h"

#define OUTPUT(load, where) \
    pointwise(load(a, where), INPUTS > 1 ? load(b, where) : (float16)0.0f, INPUTS > 2 ? load(c, where) : (float16)0.0f)

KERNEL(1, 1)(global const Chunk* a, global const Chunk* b, global const Chunk* c, global Chunk* y,
             u32 vectors, u32 rest) {
    u64 first = (u64)block_index() * PIECE, skipped = first * (ACT_BYTES / 16);
    a += skipped, y += skipped;
    if (INPUTS > 1) b += skipped;
    if (INPUTS > 2) c += skipped;
    u32 own = smaller(PIECE, vectors - first);
    for (u32 at = 0; at < own; at++) {
        prefetch_stream(a, at * ACT_BYTES);
        if (INPUTS > 1) prefetch_stream(b, at * ACT_BYTES);
        if (INPUTS > 2) prefetch_stream(c, at * ACT_BYTES);
        prefetch_stream(y, at * ACT_BYTES);
        store_acts(y, at, OUTPUT(load_acts, at));
    }
    if (own < PIECE && rest > 0) {
        u32 cols = own * LANES + rest;
        store_last_acts(y, cols, OUTPUT(load_last_acts, cols));
    }
}
