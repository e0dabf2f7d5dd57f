// Lays x[m, k] out in f32 for the product, for each pair of a batch. If SCALED, the floats are the
// int8 codes of x, by the arithmetic of the reference, and each row has a scale.
//
// A block takes one row. Rows are padded with zeros to `tiles` tiles of TILE_ROWS, and to `vectors`.
// The layout is [pair][K tile of K_TILE vectors][tile][vector][row], which a product reads straight on.

#include "serial/lanes.h"

// Adding it leaves a float with no bits for a fraction.
#define ROUNDER 12582912.0f

INLINE float16 load_padded(global const Chunk* row, u32 at, u32 k) {
    if (at < k / LANES) return load_acts(row, at);
    return at * LANES < k ? before_the_end(load_last_acts(row, k), k, 0.0f) : (float16)0.0f;
}

KERNEL(1, 1)(global const Chunk* x, global float16* prepared, global float* scales, u32 m, u32 k,
             u32 x_chunks, u32 vectors, u32 tiles) {
    u32 pair = block_index() / (tiles * TILE_ROWS), row = block_index() % (tiles * TILE_ROWS);
    if (row >= m) k = 0;
    x += ((u64)pair * m + smaller(row, m - 1)) * x_chunks;
    prepared += (u64)pair * tiles * TILE_ROWS * vectors + row % TILE_ROWS;

#if SCALED
    float16 magnitudes = 0.0f;
    for (u32 at = 0; at * LANES < k; at++) {
        prefetch_stream(x, (u64)at * ACT_BYTES);
        magnitudes = larger(magnitudes, fabs(load_padded(x, at, k)));
    }
    float largest = largest_of_lanes(magnitudes);
    float inverse = largest > 0.0f ? divide(127.0f, largest) : 0.0f;
    if (row < m) scales[(u64)pair * m + row] = largest / 127.0f;
#endif

    for (u32 first = 0; first < vectors; first += K_TILE) {
        u32 length = smaller(K_TILE, vectors - first);
        global float16* to = prepared + ((u64)first * tiles + (u64)(row / TILE_ROWS) * length) * TILE_ROWS;
        for (u32 at = 0; at < length; at++) {
            prefetch_stream(x, (u64)(first + at) * ACT_BYTES);
            float16 values = load_padded(x, first + at, k);
#if SCALED
            // The bound changes no value. It keeps the product from being fused with the addition.
            values = larger(values * inverse, -128.0f) + ROUNDER - ROUNDER;
#endif
#if WEIGHT_BYTES == BYTES_int4
            values = values.DEALT_FOR_INT4;
#endif
            to[at * TILE_ROWS] = values;
        }
    }
}
