// Copies what lies under a filter into a row of its own, for each group and then each of `pixels`
// outputs. A row runs by y, then x, then the `channels` of its group, and is padded with zeros.
//
// A team of threads takes a row, a chunk each at a time. Where a group's channels are whole chunks
// it copies chunks, and otherwise it gathers elements. Moves x once, through the caches once for
// each tap, and the patches once.

#include "conv2d/window.h"

KERNEL(THREADS, 1)(GLOBAL const Chunk* x, GLOBAL Chunk* patches, WINDOW_PARAMETERS, u32 channels,
                   u32 x_chunks, u32 pixels, u32 rows, u32 chunks, u32 team_log2) {
    Window window = WINDOW_OF_PARAMETERS;
    u32 team = 1u << team_log2, row = block_index() * (THREADS >> team_log2) + (thread_index() >> team_log2);
    if (row >= rows) return;
    Corner corner = corner_of(&window, row % pixels);
    GLOBAL const Act* of_group = (GLOBAL const Act*)x + row / pixels * channels;

    NO_UNROLL for (u32 at = thread_index() & (team - 1); at < chunks; at += team) {
        u32 tap = at * ACTS_PER_CHUNK / channels, channel = at * ACTS_PER_CHUNK % channels;
        u32 tap_y = tap / x_kernel, tap_x = tap % x_kernel;
#define IS_REAL (tap_y < y_kernel && is_inside(&window, corner, tap_y * y_dilation, tap_x * x_dilation))
#define SOURCE (of_group + pixel_under(&window, corner, tap_y * y_dilation, tap_x * x_dilation) * x_chunks * ACTS_PER_CHUNK + channel)
        Chunk chunk = {{0, 0, 0, 0}};
        if (channels % ACTS_PER_CHUNK == 0) {
            if (IS_REAL) chunk = load_reused((GLOBAL const Chunk*)SOURCE);
        } else {
            float values[ACTS_PER_CHUNK];
            UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) {
                values[i] = IS_REAL ? act_to_float(*SOURCE) : 0.0f;
                if (++channel == channels) channel = 0, tap_x++;
                if (tap_x == x_kernel) tap_x = 0, tap_y++;
            }
            chunk = pack(values);
        }
        store_chunk(patches + (u64)row * chunks + at, chunk);
    }
}
