// A convolution in which each channel has one filter of its own.
//
// A block takes a strip of chunks of the channels, and first turns the strip's filters in shared
// memory so that channels run fastest. A thread takes one chunk of RUN neighbouring outputs of a
// line. Moves x once, through the caches once for each tap, and y once.

#include "conv2d/filters.h"

KERNEL(THREADS, MIN_BLOCKS)(DEPTHWISE_PARAMETERS, u32 strip_log2, u32 strips SHARED_PARAMETER) {
    Window window = WINDOW_OF_PARAMETERS;
    u32 strip = 1u << strip_log2, taps = y_kernel * x_kernel, width = strip * ACTS_PER_CHUNK;
    u32 first_chunk = block_index() % strips * strip, member = thread_index() & (strip - 1);
    SHARED float* turned = (SHARED float*)shared_memory();
    NO_UNROLL for (u32 at = thread_index(); at < (taps + 1) * width; at += THREADS) {
        u32 channel = first_chunk * ACTS_PER_CHUNK + (at & (width - 1)), tap = at / ACTS_PER_CHUNK >> strip_log2;
        turned[at] = FILTER_ENTRY(channel, tap);
    }
    block_sync();

    u32 runs = (x_outputs + RUN - 1) / RUN;
    u32 run = block_index() / strips * (THREADS >> strip_log2) + (thread_index() >> strip_log2);
    u32 line = run / runs, out_x = run % runs * RUN, chunk = first_chunk + member;
    if (line >= lines || chunk >= chunks) return;
    Corner corner = corner_at(&window, line, out_x);
    SHARED const Chunk* filter = shared_memory() + member * (ACTS_PER_CHUNK / 4);

    float acc[RUN][ACTS_PER_CHUNK];
    UNROLL for (int i = 0; i < RUN * ACTS_PER_CHUNK; i++) {
        acc[i / ACTS_PER_CHUNK][i % ACTS_PER_CHUNK] = turned[taps * width + member * ACTS_PER_CHUNK + i % ACTS_PER_CHUNK];
    }
    NO_UNROLL for (u32 tap_y = 0; tap_y < y_kernel; tap_y++) {
        NO_UNROLL for (u32 tap_x = 0; tap_x < x_kernel; tap_x++, filter += width / 4) {
            Chunk loaded[RUN] = {}, weights[ACTS_PER_CHUNK / 4];
            UNROLL for (int r = 0; r < RUN; r++) {
                u32 down = tap_y * y_dilation, across = tap_x * x_dilation + r * x_stride;
                if (is_inside(&window, corner, down, across)) {
                    loaded[r] = load_reused(x + pixel_under(&window, corner, down, across) * chunks + chunk);
                }
            }
            UNROLL for (int i = 0; i < ACTS_PER_CHUNK / 4; i++) weights[i] = filter[i];
            UNROLL for (int r = 0; r < RUN; r++) {
                float values[ACTS_PER_CHUNK];
                unpack(loaded[r], values);
                UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) {
                    acc[r][i] = fmaf(values[i], from_bits(weights[i / 4].word[i % 4]), acc[r][i]);
                }
            }
        }
    }
    UNROLL for (int r = 0; r < RUN; r++) {
        if (out_x + r < x_outputs) store_chunk(y + ((u64)line * x_outputs + out_x + r) * chunks + chunk, pack(acc[r]));
    }
}
