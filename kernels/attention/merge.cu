// Merges the results of attention whose keys were split, in a fixed order, and writes y[rows, v_dim].
//
// A thread takes one output. Moves the partial results (see attention/block.h) and y once.

KERNEL(THREADS, 1)(GLOBAL const float* partials, GLOBAL Chunk* y, u32 rows, u32 v_dim, u32 y_chunks,
                   u32 splits) {
    u32 at = block_index() * THREADS + thread_index(), row = at / v_dim, col = at % v_dim;
    if (row >= rows) return;
    GLOBAL const float* partial = partials + (u64)row * splits * (v_dim + 2);
    float largest = LOWEST, total = 0.0f, sum = 0.0f;
    for (u32 split = 0; split < splits; split++, partial += v_dim + 2) {
        float top = fmaxf(largest, partial[v_dim]);
        float fade = fast_exp2(largest - top), weight = fast_exp2(partial[v_dim] - top);
        total = fmaf(total, fade, weight * partial[v_dim + 1]);
        sum = fmaf(sum, fade, weight * partial[col]);
        largest = top;
    }
    ((GLOBAL Act*)(y + (u64)row * y_chunks))[col] = float_to_act(sum / total);
}
