// y[n] = W[n, k] x[k].
//
// A team of 2^team_log2 threads takes ROWS rows. Its threads read neighbouring chunks, and each
// has ROWS * DEPTH loads of weights in flight. A chunk of x, from L1, serves all ROWS rows.
// Moves W once, in its stored width. Rows are `chunks` long, and padded with zeros.

#include "matmul/totals.h"

KERNEL(THREADS, MIN_BLOCKS)(GLOBAL const Chunk* x, GLOBAL const float* x_scale,
                            GLOBAL const Chunk* w, GLOBAL const float* w_scales, GLOBAL Act* y,
                            u32 n, u32 chunks, u32 team_log2 SHARED_PARAMETER) {
    u32 team = 1u << team_log2;
    u32 member = thread_index() & (team - 1);
    u32 first_row = (block_index() * (THREADS >> team_log2) + (thread_index() >> team_log2)) * ROWS;

    // Rows past the end repeat the last one, which keeps the loop free of a test for them.
    w += (u64)smaller(first_row, n - 1) * chunks;
    u32 last_offset = smaller(n - 1 - smaller(first_row, n - 1), ROWS - 1) * chunks;

    // Fetched first, so that it arrives while the weights do.
    float scale = 1.0f;
#if SCALED
    if (member < ROWS) scale = w_scales[smaller(first_row + member, n - 1)];
#endif

    Sum acc[ROWS] = {};
    NO_UNROLL for (u32 start = member; start < chunks; start += DEPTH * team) {
        Chunk ws[DEPTH][ROWS] = {}, xs[DEPTH][X_PER_W] = {};
        UNROLL for (int d = 0; d < DEPTH; d++) {
            u32 at = start + d * team;
            if (d == 0 || at < chunks) {
                UNROLL for (int r = 0; r < ROWS; r++) ws[d][r] = load_once(w + (smaller(r * chunks, last_offset) + at));
                UNROLL for (int i = 0; i < X_PER_W; i++) xs[d][i] = load_reused(x + at * X_PER_W + i);
            }
        }
        UNROLL for (int d = 0; d < DEPTH; d++) {
            UNROLL for (int r = 0; r < ROWS; r++) acc[r] = dot_chunk(xs[d], ws[d][r], acc[r]);
        }
    }

    float total = team_totals(acc, team, member SHARED_ARGUMENT);
#if SCALED
    scale *= SUM_UNIT * x_scale[0];
#endif
    if (member < ROWS && first_row + member < n) y[first_row + member] = float_to_act(total * scale);
}
