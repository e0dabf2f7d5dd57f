// y[m, n] = x[m, k] W[n, k]^T + bias[n], for each pair of a batch, with x as matmul/serial_prepare.cl
// leaves it.
//
// A block takes BLOCK_ROWS rows and BLOCK_VECTORS vectors of columns of y, and K in tiles of K_TILE
// vectors. It decodes a K tile of its weights, transposes them into a panel, and multiplies that by
// each tile of x, with TILE_ROWS x TILE_VECTORS accumulators in registers. A K tile's sums of integers are
// exact in f32. Moves W once for each BLOCK_ROWS rows, and y once.

#include "matmul/block_scales.h"
#include "serial/lanes.h"
#include "serial/transpose.h"

#define BLOCK_COLS (BLOCK_VECTORS * LANES)
#define K_TILE_K (K_TILE * LANES)

// Writes a vector of the panel for each k, TILE_VECTORS apart, from the first `rows` of 16 rows.
// Each row is decoded by itself first: 16 rows side by side could all fall in one set of the cache.
INLINE void pack_vector(float16* panel, global const Chunk* w, global const u16* scales, u32 rows,
                        u32 chunks, u32 k, u32 first, u32 length, u64 next_k_tile_bytes) {
    float16 decoded[K_TILE][LANES];
    u32 whole = smaller(length, k / LANES - first);
    for (u32 i = 0; i < LANES; i++) {
        global const Chunk* row = w + (u64)smaller(i, rows - 1) * chunks;
        for (u32 line = 0; line < length * WEIGHT_BYTES; line += 64) prefetch_line(row, next_k_tile_bytes + line);
        for (u32 at = 0; at < whole; at++) decoded[at][i] = load_weights(row, first + at);
        if (whole < length) decoded[whole][i] = load_last_weights(row, k);
#ifdef BLOCK_SCALED
        global const u16* of_row = scales + (u64)smaller(i, rows - 1) * scale_pitch(chunks);
        for (u32 at = 0; at < length; at++) decoded[at][i] *= scale_of_block(of_row, (first + at) / VECTORS_PER_SCALE);
#endif
    }
    for (u32 at = 0; at < length; at++) {
        float16 square[LANES];
        UNROLL for (int i = 0; i < LANES; i++) square[i] = decoded[at][i];
        transpose(square);
        UNROLL for (int i = 0; i < LANES; i++) panel[(at * LANES + i) * TILE_VECTORS] = square[i];
    }
}

INLINE void multiply_tile(float16* totals, global const float* x, const float16* panel, u32 length, bool first) {
    float16 acc[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) acc[i / TILE_VECTORS][i % TILE_VECTORS] = 0.0f;
    NO_UNROLL for (u32 at = 0; at < length; at++, x += (TILE_ROWS - 1) * LANES) {
        global const float* ahead = x;
        NO_UNROLL for (u32 k = 0; k < LANES; k++, x++, ahead += LANES, panel += TILE_VECTORS) {
            prefetch_stream(ahead, 0);
            UNROLL for (int i = 0; i < TILE_ROWS; i++) {
                UNROLL for (int j = 0; j < TILE_VECTORS; j++) acc[i][j] += (float16)x[i * LANES] * panel[j];
            }
        }
    }
    UNROLL for (int i = 0; i < TILE_ROWS; i++) {
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
            float16* total = totals + i * BLOCK_VECTORS + j;
            *total = first ? acc[i][j] : *total + acc[i][j];
        }
    }
}

KERNEL(1, 1)(global const float16* x, global const Chunk* w, global const float* x_scales,
             global const float* w_scales, global const Chunk* bias, global Chunk* y, u32 m, u32 n,
             u32 k, u32 chunks, u32 y_chunks, u32 has_bias) {
    u32 across = (n + BLOCK_COLS - 1) / BLOCK_COLS, down = (m + BLOCK_ROWS - 1) / BLOCK_ROWS;
    u32 pair = block_index() / across / down;
    u32 first_row = block_index() / across % down * BLOCK_ROWS, first_col = block_index() % across * BLOCK_COLS;
    u32 rows = smaller(BLOCK_ROWS, m - first_row), cols = smaller(BLOCK_COLS, n - first_col);
    u32 vectors = (k + LANES - 1) / LANES, tiles = (m + TILE_ROWS - 1) / TILE_ROWS;
    u32 panels = (cols + TILE_VECTORS * LANES - 1) / (TILE_VECTORS * LANES);
    x += (u64)pair * tiles * TILE_ROWS * vectors;
    w += ((u64)pair * n + first_col) * chunks;
    y += ((u64)pair * m + first_row) * y_chunks;

    float16 packed[BLOCK_VECTORS / TILE_VECTORS][K_TILE_K * TILE_VECTORS];
    float16 totals[BLOCK_ROWS][BLOCK_VECTORS];
    for (u32 first = 0; first < vectors; first += K_TILE) {
        u32 length = smaller(K_TILE, vectors - first);
        // After the last K tile comes the first of the next block.
        u64 next_k_tile_bytes = first + K_TILE < vectors ? (u64)(first + K_TILE) * WEIGHT_BYTES : (u64)BLOCK_COLS * chunks * 16;
        for (u32 vector = 0; vector < panels * TILE_VECTORS; vector++) {
            u32 col = smaller(vector * LANES, cols - 1);
            pack_vector(packed[vector / TILE_VECTORS] + vector % TILE_VECTORS, w + (u64)col * chunks,
                        SCALES_OF_ROW(w_scales, (u64)pair * n + first_col + col, chunks),
                        cols - col, chunks, k, first, length, next_k_tile_bytes);
        }
        for (u32 row = 0; row < rows; row += TILE_ROWS) {
            global const float16* tile = x + (u64)first * tiles * TILE_ROWS + (u64)(first_row + row) * length;
            for (u32 panel = 0; panel < panels; panel++) {
                multiply_tile(totals[row] + panel * TILE_VECTORS, (global const float*)tile, packed[panel], length, first == 0);
            }
        }
    }

    float16 scales[BLOCK_VECTORS], biases[BLOCK_VECTORS];
    if (has_bias) bias += (u64)pair * y_chunks;
    for (u32 vector = 0; vector * LANES < cols; vector++) {
        u32 at = first_col / LANES + vector;
        biases[vector] = !has_bias ? (float16)0.0f : at < n / LANES ? load_acts(bias, at) : load_last_acts(bias, n);
#if SCALED
        float of_cols[LANES];
        for (u32 i = 0; i < LANES; i++) of_cols[i] = w_scales[(u64)pair * n + smaller(at * LANES + i, n - 1)];
        scales[vector] = vload16(0, of_cols);
#endif
    }
    for (u32 row = 0; row < rows; row++, y += y_chunks) {
        for (u32 vector = 0; vector * LANES < cols; vector++) {
            float16 values = totals[row][vector];
#if SCALED
            values *= x_scales[(u64)pair * m + first_row + row] * scales[vector];
#endif
            u32 at = first_col / LANES + vector;
            prefetch_line(y, (u64)(at + BLOCK_VECTORS) * ACT_BYTES);
            if (at < n / LANES) {
                store_acts(y, at, values + biases[vector]);
            } else {
                store_last_acts(y, n, values + biases[vector]);
            }
        }
    }
}
