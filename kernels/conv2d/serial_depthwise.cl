// A convolution in which each channel has one filter of its own.
//
//   TURN   A block turns the filters of one vector of channels into a vector for each tap.
//   else   A block takes a line of outputs, and RUN vectors of one output's channels at a time.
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

KERNEL(1, 1)(DEPTHWISE_PARAMETERS) {
    Window window = WINDOW_OF_PARAMETERS;
    u32 taps = y_kernel * x_kernel, whole = channels / LANES;
    Corner corner = corner_at(&window, block_index(), 0);
    y += (u64)block_index() * x_outputs * chunks;
    // The lines of x that the next block will be the first to read.
    u64 ahead = pixel_under(&window, corner, (y_kernel - 1) * y_dilation + 1, x_pad) * chunks * 16;
    u32 new_pixels = smaller(y_stride, 2) * smaller(x_stride, 2);

    for (u32 out_x = 0; out_x < x_outputs; out_x++, y += chunks, corner.x += x_stride, corner.pixel += x_stride) {
        // The taps that do not lie on the padding.
        global const Chunk* pixels[MOST_TAPS];
        u32 indices[MOST_TAPS], real = 0;
        NO_UNROLL for (u32 tap_y = 0; tap_y < y_kernel; tap_y++) {
            NO_UNROLL for (u32 tap_x = 0; tap_x < x_kernel; tap_x++) {
                if (!is_inside(&window, corner, tap_y * y_dilation, tap_x * x_dilation)) continue;
                pixels[real] = x + pixel_under(&window, corner, tap_y * y_dilation, tap_x * x_dilation) * chunks;
                indices[real++] = tap_y * x_kernel + tap_x;
            }
        }

        NO_UNROLL for (u32 first = 0; first < whole; first += RUN) {
            // A little at a time, since a burst of prefetches would wait for memory itself.
            u64 until = ahead + new_pixels * (first + RUN < whole ? RUN * ACT_BYTES : chunks * 16 - first * ACT_BYTES);
            NO_UNROLL for (; ahead < until; ahead += 64) prefetch_line(x, ahead);
            ahead = until;
            // Past the last whole vector, that one is made again.
            u32 at[RUN];
            global const float16* filter[RUN];
            float16 acc[RUN];
            UNROLL for (int r = 0; r < RUN; r++) {
                at[r] = smaller(first + r, whole - 1);
                filter[r] = (global const float16*)filters + (u64)at[r] * (taps + 1);
                acc[r] = filter[r][taps];
                prefetch_stream(y, (u64)at[r] * ACT_BYTES);
            }
            NO_UNROLL for (u32 tap = 0; tap < real; tap++) {
                UNROLL for (int r = 0; r < RUN; r++) acc[r] += load_acts(pixels[tap], at[r]) * filter[r][indices[tap]];
            }
            UNROLL for (int r = 0; r < RUN; r++) store_acts(y, at[r], acc[r]);
        }
        if (channels % LANES) {
            global const float16* filter = (global const float16*)filters + (u64)whole * (taps + 1);
            float16 sum = filter[taps];
            NO_UNROLL for (u32 tap = 0; tap < real; tap++) sum += load_last_acts(pixels[tap], channels) * filter[indices[tap]];
            store_last_acts(y, channels, sum);
        }
    }
}

#endif
