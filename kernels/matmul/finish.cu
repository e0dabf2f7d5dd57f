// Adds up the partial sums of a GEMM whose K was split, in a fixed order, and writes y.
//
// A thread takes eight neighbouring columns of one row. Moves the partial sums and y once.

#include "matmul/output.h"

KERNEL(THREADS, 1)(OUTPUT_PARAMETERS) {
    u32 groups = y_chunks * ACTS_PER_CHUNK / 8;
    u32 index = block_index() * THREADS + thread_index();
    u32 row = index / groups, col = index % groups * 8;
    if (row >= batch * m) return;

    Columns columns = load_columns(w_scales, bias, has_bias, row / m, col, n, y_chunks);
    float acc[8] = {};
    for (u32 first = 0; first < splits; first += 4) {
        Chunk parts[4][2] = {};
        UNROLL for (int s = 0; s < 4; s++) {
            if (first + s >= splits) break;
            const Chunk* from = partials + partial_index(first + s, row, col, batch * m, y_chunks);
            parts[s][0] = load_reused(from);
            parts[s][1] = load_reused(from + 1);
        }
        UNROLL for (int s = 0; s < 4; s++) {
            UNROLL for (int i = 0; i < 8; i++) acc[i] += from_bits(parts[s][i / 4].word[i % 4]);
        }
    }
    store_outputs(acc, &columns, x_scales, y, row, col, y_chunks);
}
