// What conv2d/patches.cu makes, without the zeros after a row, which matmul/serial_prepare.cl never reads.
//
// A block takes ROWS rows, and copies each tap's channels as vectors and then as elements. Moves x
// once, through the caches once for each tap, and the patches once.

#include "conv2d/window.h"
#include "serial/lanes.h"

KERNEL(1, 1)(global const Chunk* x, global Chunk* patches, WINDOW_PARAMETERS, u32 channels,
             u32 x_chunks, u32 pixels, u32 rows, u32 chunks) {
    Window window = WINDOW_OF_PARAMETERS;
    for (u32 row = block_index() * ROWS; row < smaller(rows, (block_index() + 1) * ROWS); row++) {
        Corner corner = corner_of(&window, row % pixels);
        global const Act* of_group = (global const Act*)x + row / pixels * channels;
        global Act* to = (global Act*)(patches + (u64)row * chunks);
        for (u32 tap_y = 0; tap_y < y_kernel; tap_y++) {
            for (u32 tap_x = 0; tap_x < x_kernel; tap_x++, to += channels) {
                u32 down = tap_y * y_dilation, across = tap_x * x_dilation;
                // On the padding the first pixel is read, and not used.
                bool is_real = is_inside(&window, corner, down, across);
                global const Act* from = of_group + (is_real ? pixel_under(&window, corner, down, across) : 0) * x_chunks * ACTS_PER_CHUNK;
                NO_UNROLL for (u32 at = 0; at < channels / LANES; at++) {
                    prefetch_stream(from, (u64)at * ACT_BYTES);
                    vstore16(is_real ? vload16(at, from) : (Act)0, at, to);
                }
                NO_UNROLL for (u32 at = channels / LANES * LANES; at < channels; at++) to[at] = is_real ? from[at] : 0;
            }
        }
    }
}
