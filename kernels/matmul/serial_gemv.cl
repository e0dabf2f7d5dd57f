// y[n] = W[n, k] x[k], with x as matmul/serial_prepare.cl leaves it.
//
// W is cut into STREAMS runs of `run` rows, and a block takes ROWS rows of each. So the core reads
// the same few long streams whatever the length of a row. Moves W once, in its stored width.

#include "serial/lanes.h"

// The vectors in the 32 bytes to which rows are padded, or else one.
#define STEP (WEIGHT_BYTES < 32 ? 32 / WEIGHT_BYTES : 1)
// So many products of integers have an exact sum in f32.
#define EXACT_VECTORS 1024

KERNEL(1, 1)(global const float16* x, global const float* x_scale, global const Chunk* w,
             global const float* w_scales, global Chunk* y, u32 n, u32 k, u32 chunks, u32 run) {
    bool halved = WEIGHT_BYTES == 64 && k % LANES != 0;
    u32 vectors = halved ? k / LANES : (k + STEP * LANES - 1) / (STEP * LANES) * STEP;
    u32 end = smaller(run, (block_index() + 1) * ROWS);
    for (u32 row = block_index() * ROWS; row < end; row++) {
        global const Chunk* rows[STREAMS];
        float16 totals[STREAMS];
        UNROLL for (int s = 0; s < STREAMS; s++) {
            rows[s] = w + (u64)smaller(row + s * run, n - 1) * chunks;
            totals[s] = 0.0f;
        }
        for (u32 first = 0; first < vectors; first += EXACT_VECTORS) {
            float16 acc[STREAMS];
            UNROLL for (int s = 0; s < STREAMS; s++) acc[s] = 0.0f;
            u32 length = smaller(EXACT_VECTORS, vectors - first);
            global const float16* xs = x + first;
            NO_UNROLL for (u32 at = 0; at < length; at += STEP, xs += STEP) {
                UNROLL for (int s = 0; s < STREAMS; s++) {
                    // Twice the usual lead: with less, long rows of 16 bits wait for memory.
                    prefetch_stream(rows[s], AHEAD_BYTES);
                    UNROLL for (int i = 0; i < STEP; i++) acc[s] += load_weights(rows[s], i) * xs[i];
                    rows[s] += STEP * WEIGHT_BYTES / 16;
                }
            }
            UNROLL for (int s = 0; s < STREAMS; s++) totals[s] += acc[s];
        }
        UNROLL for (int s = 0; s < STREAMS; s++) {
            u32 own = row + s * run;
            if (own >= n) break;
            // Last, since before the rest it would wait for memory beyond the prefetches.
            if (halved) totals[s] += load_last_weights(rows[s], k % LANES) * x[vectors];
            float total = sum_of_lanes(totals[s]);
#if SCALED
            total *= w_scales[own] * x_scale[0];
#endif
            ((global Act*)y)[own] = float_to_act(total);
        }
    }
}
