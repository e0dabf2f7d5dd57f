// Adds up what the members of a GEMV's team have summed.

// The shared memory that this takes.
#define TOTALS_FLOATS (THREADS / WARP * ROWS)

// Member r of a team gets the total of row r. The whole block must call it.
INLINE float team_totals(const Sum* acc, u32 team, u32 member SHARED_PARAMETER) {
    float total = 0.0f;
    UNROLL for (int r = 0; r < ROWS; r++) {
        float sum = lanes_sum((float)acc[r], team);
        if (member % WARP == r) total = sum;
    }
    if (team > WARP) {
        SHARED float* of_warps = (SHARED float*)shared_memory();
        u32 warp = thread_index() / WARP;
        if (member % WARP < ROWS) of_warps[warp * ROWS + member % WARP] = total;
        block_sync();
        if (member < ROWS) {
            NO_UNROLL for (u32 other = 1; other < team / WARP; other++) {
                total += of_warps[(warp + other) * ROWS + member];
            }
        }
    }
    return total;
}
