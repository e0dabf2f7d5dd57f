// A convolution in which each channel has one filter of its own.
//
//   TURN   A block turns the filters of one vector of channels into a vector for each tap.
//   else   A block takes a line of outputs, one vector of channels of RUN neighbours at a time.
// Moves x once, through the caches once for each tap, and y once.

#include "conv2d/filters.h"
#include "serial/lanes.h"

#if TURN

KERNEL(1, 1)(DEPTHWISE_PARAMETERS) {
    u32 entries = y_kernel * x_kernel + 1;
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 channel = block_index() * LANES + lane;
        NO_UNROLL for (u32 tap = 0; tap < entries; tap++) {
            filters[((u64)block_index() * entries + tap) * LANES + lane] = FILTER_ENTRY(channel, tap);
        }
    }
}

#else

// Vector `at` of a run of outputs. If `is_cut`, the end of the channels cuts it short.
INLINE void convolve(global Chunk* y, global const Chunk* x, global const float16* filter, const Window* window,
                     Corner corner, u32 outputs, u32 channels, u32 chunks, u32 at, bool is_cut) {
    float16 sums[RUN];
    UNROLL for (int r = 0; r < RUN; r++) sums[r] = filter[window->y.kernel_size * window->x.kernel_size];
    NO_UNROLL for (u32 tap_y = 0; tap_y < window->y.kernel_size; tap_y++) {
        NO_UNROLL for (u32 tap_x = 0; tap_x < window->x.kernel_size; tap_x++, filter++) {
            UNROLL for (int r = 0; r < RUN; r++) {
                u32 down = tap_y * window->y.dilation, across = tap_x * window->x.dilation + r * window->x.stride;
                if (!is_inside(window, corner, down, across)) continue;
                global const Chunk* pixel = x + pixel_under(window, corner, down, across) * chunks;
                sums[r] += (is_cut ? load_last_acts(pixel, channels) : load_acts(pixel, at)) * *filter;
            }
        }
    }
    UNROLL for (int r = 0; r < RUN; r++, y += chunks) {
        if (r >= outputs) break;
        prefetch_line(y, (u64)(RUN * chunks) * 16 + (u64)at * ACT_BYTES + AHEAD_BYTES);
        if (is_cut) {
            store_last_acts(y, channels, sums[r]);
        } else {
            store_acts(y, at, sums[r]);
        }
    }
}

KERNEL(1, 1)(DEPTHWISE_PARAMETERS) {
    Window window = WINDOW_OF_PARAMETERS;
    u32 entries = y_kernel * x_kernel + 1;
    Corner corner = corner_at(&window, block_index(), 0);
    y += (u64)block_index() * x_outputs * chunks;
    // The lines of x that the next block will be the first to read.
    u64 ahead = pixel_under(&window, corner, (y_kernel - 1) * y_dilation + 1, x_pad) * chunks * 16;
    u32 ahead_bytes = smaller(y_stride, 2) * smaller(x_stride, 2) * RUN * ACT_BYTES;
    for (u32 out_x = 0; out_x < x_outputs; out_x += RUN, y += RUN * chunks) {
        global const float16* filter = (global const float16*)filters;
        for (u32 at = 0; at * LANES < channels; at++, filter += entries) {
            NO_UNROLL for (u32 bytes = 0; bytes < ahead_bytes; bytes += 64, ahead += 64) prefetch_line(x, ahead);
            if (at < channels / LANES) {
                convolve(y, x, filter, &window, corner, x_outputs - out_x, channels, chunks, at, false);
            } else {
                convolve(y, x, filter, &window, corner, x_outputs - out_x, channels, chunks, at, true);
            }
        }
        corner.x += RUN * x_stride, corner.pixel += RUN * x_stride;
    }
}

#endif
