// C[m, n] = A[m, k] B[k, n], with A as runs: see src/kernel/spmm/runs.rs.
//
// A block takes one pass of rows and a tile of TILE_VECTORS vectors of columns. It copies each block
// of B to f32, in L1. Each run of A adds up the rows of that copy which it names, in SETS sets of
// registers that take its non-zeros in turn, and adds the result to its row of accumulators, in L2.
// Moves B once for each pass, A once for each tile, and C once.

#include "serial/lanes.h"

// Rows of B and of C are too far apart for the processor to take them for a stream.
#define ROWS_AHEAD 32

INLINE float16 splat_f32(global const void* values, u64 at) { return ((global const float*)values)[at]; }

INLINE float16 splat_f16(global const void* values, u64 at) {
    ushort16 codes = ((global const u16*)values)[at];
    return vloada_half16(0, (const half*)&codes);
}

INLINE float16 splat_bf16(global const void* values, u64 at) {
    uint16 codes = ((global const u16*)values)[at];
    return as_float16(codes << 16);
}

// Where part `index` starts when `count` is cut into `parts`, the longest first.
INLINE u32 part_start(u32 count, u32 parts, u32 index) { return index * (count / parts) + smaller(index, count % parts); }

// A tile's `bytes` in one row, if there is one. They start anywhere in their first line.
INLINE void prefetch_row(global const Chunk* strip, u32 row, u32 rows, u32 chunks, u32 bytes) {
    if (row >= rows) return;
    UNROLL for (u32 line = 0; line <= TILE_VECTORS * ACT_BYTES; line += 64) {
        prefetch_line(strip + (u64)row * chunks, smaller(line, bytes - 1));
    }
}

INLINE void multiply_runs(float16* acc, const float16* copy, global const void* values,
                          global const u32* columns, global const u32* runs, u32 count) {
    u64 place = runs[0];
    for (u32 run = 0; run < count; run++) {
        runs += 2;
        u64 end = runs[0];
        float16 own[SETS][TILE_VECTORS];
        UNROLL for (int i = 0; i < SETS * TILE_VECTORS; i++) own[i / TILE_VECTORS][i % TILE_VECTORS] = 0.0f;
        NO_UNROLL do {
            UNROLL for (int set = 0; set < SETS; set++) {
                float16 a = JOIN(splat_, ACT)(values, place);
                const float16* b = (const float16*)((const char*)copy + columns[place]);
                UNROLL for (int j = 0; j < TILE_VECTORS; j++) own[set][j] += a * b[j];
                if (++place == end) break;
            }
        } while (place != end);
        float16* row = (float16*)((char*)acc + runs[1]);
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) {
            float16 total = row[j];
            UNROLL for (int set = 0; set < SETS; set++) total += own[set][j];
            row[j] = total;
        }
    }
}

KERNEL(1, 1)(global const Chunk* values, global const Chunk* b, global const u32* indices, global Chunk* c,
             u32 m, u32 n, u32 k, u32 chunks, u32 passes, u32 blocks, u32 columns_start, u32 runs_start) {
    u32 tiles = (n + TILE_VECTORS * LANES - 1) / (TILE_VECTORS * LANES);
    u32 pass = block_index() / tiles, first_vector = block_index() % tiles * TILE_VECTORS;
    u32 first_row = part_start(m, passes, pass), rows = part_start(m, passes, pass + 1) - first_row;
    u32 cols = smaller(TILE_VECTORS * LANES, n - first_vector * LANES), bytes = cols * ACT_BYTES / LANES;
    b += first_vector * (ACT_BYTES / 16);
    c += (u64)first_row * chunks + first_vector * (ACT_BYTES / 16);

    float16 copy[BLOCK_DEPTH][TILE_VECTORS], acc[PASS_ROWS][TILE_VECTORS];
    for (u32 row = 0; row < ROWS_AHEAD; row++) prefetch_row(b, row, k, chunks, bytes);
    for (u32 row = 0; row < rows; row++) {
        UNROLL for (int j = 0; j < TILE_VECTORS; j++) acc[row][j] = 0.0f;
    }
    global const u32* before = indices + pass * blocks;
    for (u32 block = 0; block < blocks; block++) {
        u32 first = part_start(k, blocks, block), end = part_start(k, blocks, block + 1);
        for (u32 row = first; row < end; row++) {
            global const Chunk* from = b + (u64)row * chunks;
            prefetch_row(b, row + ROWS_AHEAD, k, chunks, bytes);
            UNROLL for (u32 j = 0; j < TILE_VECTORS; j++) {
                copy[row - first][j] = j < cols / LANES ? load_acts(from, j)
                                       : j * LANES < cols ? load_last_acts(from, cols) : (float16)0.0f;
            }
        }
        multiply_runs(acc[0], copy[0], values, indices + columns_start,
                      indices + runs_start + 2 * before[block], before[block + 1] - before[block]);
    }

    for (u32 row = 0; row < ROWS_AHEAD; row++) prefetch_row(c, row, rows, chunks, bytes);
    for (u32 row = 0; row < rows; row++) {
        global Chunk* to = c + (u64)row * chunks;
        prefetch_row(c, row + ROWS_AHEAD, rows, chunks, bytes);
        UNROLL for (u32 j = 0; j < TILE_VECTORS; j++) {
            if (j < cols / LANES) {
                store_acts(to, j, acc[row][j]);
            } else if (j * LANES < cols) {
                store_last_acts(to, cols, acc[row][j]);
            }
        }
    }
}
