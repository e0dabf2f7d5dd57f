// Softmax, layernorm or rmsnorm along each row of x[rows, cols].
//
// A block takes one row in three passes: for its centre (the largest element, or the mean), for
// the sum about that, and to write y. It keeps nothing between them, so any length of row takes
// the same path. Loads x three times, of which only the first is from memory, and stores y once.
// The centre of rmsnorm is 0, which takes no pass.
//   PASS == WHOLE      All three.
//   PASS == SUMMARISE  The first two, whose results it writes.
//   PASS == FINISH     The third, from those.

#include "serial/lanes.h"
#include "serial/exponential.h"

#define WHOLE 0
#define SUMMARISE 1
#define FINISH 3

#if SOFTMAX

INLINE float centre_of(global const Chunk* x, u32 cols) {
    float16 largest = cols % LANES ? before_the_end(load_last_acts(x, cols), cols, -FLT_MAX) : (float16)-FLT_MAX;
    for (u32 at = 0; at < cols / LANES; at++) largest = larger(largest, load_acts(x, at));
    return largest_of_lanes(largest);
}

INLINE float16 summand(float16 apart) { return exponential(apart); }
INLINE float factor_of(float sum, u32 cols) { return 1.0f / sum; }
#define OUTPUT(load, where) (exponential(load(x, where) - centre) * factor)

#else

// Summed about the first element, so that a mean far from zero costs no precision.
INLINE float centre_of(global const Chunk* x, u32 cols) {
    if (!CENTRED) return 0.0f;
    float first = act_to_float(*(global const Act*)x);
    float16 sum = cols % LANES ? before_the_end(load_last_acts(x, cols) - first, cols, 0.0f) : (float16)0.0f;
    for (u32 at = 0; at < cols / LANES; at++) sum += load_acts(x, at) - first;
    return first + sum_of_lanes(sum) / cols;
}

INLINE float16 summand(float16 apart) { return apart * apart; }
INLINE float factor_of(float sum, u32 cols) { return 1.0f / sqrt(sum / cols + EPSILON); }
#if CENTRED
#define OUTPUT(load, where) ((load(x, where) - centre) * factor * load(gain, where) + load(shift, where))
#else
#define OUTPUT(load, where) (load(x, where) * factor * load(gain, where))
#endif

#endif

KERNEL(1, 1)(global const Chunk* x, global const Chunk* gain, global const Chunk* shift,
             global Chunk* y, global float2* summaries, u32 cols, u32 chunks) {
    x += (u64)block_index() * chunks;
    y += (u64)block_index() * chunks;
    // The passes that have arithmetic to do fetch what the next row will need.
    u64 ahead_bytes = max((u64)chunks * 16, (u64)AHEAD_BYTES);

    float centre, factor;
    if (PASS == FINISH) {
        centre = summaries[block_index()].x, factor = summaries[block_index()].y;
    } else {
        centre = centre_of(x, cols);
        float16 sum = 0.0f;
        for (u32 at = 0; at < cols / LANES; at++) {
            prefetch_line(x, (u64)at * ACT_BYTES + ahead_bytes);
            sum += summand(load_acts(x, at) - centre);
        }
        if (cols % LANES) {
            prefetch_line(x, (u64)cols / LANES * ACT_BYTES + ahead_bytes);
            sum += before_the_end(summand(before_the_end(load_last_acts(x, cols) - centre, cols, 0.0f)), cols, 0.0f);
        }
        factor = factor_of(sum_of_lanes(sum), cols);
    }
    if (PASS == SUMMARISE) {
        summaries[block_index()] = (float2)(centre, factor);
        return;
    }
    for (u32 at = 0; at < cols / LANES; at++) {
        if (PASS == FINISH) prefetch_stream(x, (u64)at * ACT_BYTES);
        prefetch_stream(y, (u64)at * ACT_BYTES);
        store_acts(y, at, OUTPUT(load_acts, at));
    }
    if (cols % LANES) {
        prefetch_stream(y, (u64)cols / LANES * ACT_BYTES);
        store_last_acts(y, cols, OUTPUT(load_last_acts, cols));
    }
}
