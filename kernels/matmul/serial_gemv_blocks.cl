// y[n] = W[n, k] x[k], for the weights of serial/decoders.h, with x as matmul/serial_prepare.cl leaves it.
//
// Blocks take rows as in matmul/serial_gemv.cl. A step is two chunks of a row's codes, which hold whole
// blocks of every format. Moves W once, in its stored width.

#include "serial/lanes.h"

#define STEP (32 / WEIGHT_BYTES)
#define STEP_SCALES (CHUNKS_PER_SCALE == 1 ? 2 : 1)

KERNEL(1, 1)(global const float16* x, global const Chunk* w, global const ScaleCode* w_scales,
             global const u64* tails, global const float* tensor_scale, global Act* y, u32 n, u32 k,
             u32 chunks, u32 run) {
    u32 steps = (k + STEP * LANES - 1) / (STEP * LANES);
    u32 end = smaller(run, (block_index() + 1) * ROWS);
    for (u32 row = block_index() * ROWS; row < end; row++) {
        u64 first_steps[STREAMS];
        float16 acc[STREAMS];
        UNROLL for (int s = 0; s < STREAMS; s++) {
            first_steps[s] = (u64)smaller(row + s * run, n - 1) * (chunks / 2);
            acc[s] = 0.0f;
        }
        global const float16* xs = x;
        NO_UNROLL for (u64 step = 0; step < steps; step++, xs += STEP) {
            UNROLL for (int s = 0; s < STREAMS; s++) {
                u64 at = first_steps[s] + step;
                prefetch_stream(w + 2 * at, 0);
                UNROLL for (int block = 0; block < STEP / VECTORS_PER_SCALE; block++) {
                    int first = block * VECTORS_PER_SCALE;
                    float16 sum = decode_vector(w + 2 * at, tails + 2 * at, first) * xs[first];
                    UNROLL for (int i = first + 1; i < first + VECTORS_PER_SCALE; i++) {
                        sum += decode_vector(w + 2 * at, tails + 2 * at, i) * xs[i];
                    }
                    acc[s] += sum * scale_of_block(w_scales + STEP_SCALES * at, block);
                }
            }
        }
        UNROLL for (int s = 0; s < STREAMS; s++) {
            if (row + s * run >= n) break;
            float total = sum_of_lanes(acc[s]);
#ifdef HAS_TENSOR_SCALE
            total *= tensor_scale[0];
#endif
            y[row + s * run] = float_to_act(total);
        }
    }
}
