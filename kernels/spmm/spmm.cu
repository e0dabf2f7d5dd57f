// C[m, n] = A[m, k] B[k, n], with A in compressed sparse rows: m + 1 offsets, then the columns.
//
// A team of 2^team_log2 threads takes one row of A and a panel of C that is a chunk wide for each
// thread. It has DEPTH rows of that panel of B in flight. Blocks go down one panel before the next,
// so that L2 keeps it. B is read past L1, whose hits would follow no rule that a model could know.
// Moves A once for each panel, C once, and from L2 one row of a panel for each non-zero.

KERNEL(THREADS, MIN_BLOCKS)(GLOBAL const Act* values, GLOBAL const Chunk* b, GLOBAL const u32* offsets,
                            GLOBAL Chunk* c, u32 m, u32 chunks, u32 team_log2, u32 panel_blocks) {
    u32 row = block_index() % panel_blocks * (THREADS >> team_log2) + (thread_index() >> team_log2);
    u32 chunk = (block_index() / panel_blocks << team_log2) + (thread_index() & ((1u << team_log2) - 1));
    if (row >= m || chunk >= chunks) return;

    u32 first = offsets[row], length = offsets[row + 1] - first;
    GLOBAL const u32* columns = offsets + m + 1 + first;
    values += first;
    b += chunk;

    float acc[ACTS_PER_CHUNK];
    UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) acc[i] = 0.0f;
    NO_UNROLL for (u32 start = 0; start < length; start += DEPTH) {
        // Places past the end repeat the last, so that no load of A waits for a branch.
        u32 named[DEPTH];
        Act factors[DEPTH];
        UNROLL for (int d = 0; d < DEPTH; d++) {
            u32 at = smaller(start + d, length - 1);
            named[d] = columns[at];
            factors[d] = values[at];
        }
        Chunk rows[DEPTH] = {};
        UNROLL for (int d = 0; d < DEPTH; d++) {
            if (d == 0 || start + d < length) rows[d] = load_past_l1(b + (u64)named[d] * chunks);
        }
        UNROLL for (int d = 0; d < DEPTH; d++) {
            float factor = start + d < length ? act_to_float(factors[d]) : 0.0f;
            float elements[ACTS_PER_CHUNK];
            unpack(rows[d], elements);
            UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) acc[i] = fmaf(factor, elements[i], acc[i]);
        }
    }
    store_chunk(c + (u64)row * chunks + chunk, pack(acc));
}
