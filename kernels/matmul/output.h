// Turns GEMM accumulators into outputs, eight neighbouring columns at a time: scales, bias and rounding.
// X_AS_IT_IS says that x was not quantised, and that the weights were widened to their true codes.

#define OUTPUT_PARAMETERS                                                                     \
    const float *x_scales, const float *w_scales, const Act *bias, Chunk *y, Chunk *partials, \
        u32 m, u32 n, u32 batch, u32 y_chunks, u32 has_bias, u32 splits

struct Columns {
    float scale[8];
    float bias[8];
};

INLINE Columns load_columns(const float* w_scales, const Act* bias, u32 has_bias, u32 pair, u32 col,
                            u32 n, u32 y_chunks) {
    Columns columns = {};
#if SCALED
    UNROLL for (int i = 0; i < 8; i++) {
        columns.scale[i] = SUM_UNIT * w_scales[(u64)pair * n + smaller(col + i, n - 1)];
    }
#endif
    if (has_bias) {
        const Chunk* from = (const Chunk*)bias + (u64)pair * y_chunks + col / ACTS_PER_CHUNK;
        UNROLL for (int i = 0; i < 8; i += ACTS_PER_CHUNK) unpack(load_reused(from++), columns.bias + i);
    }
    return columns;
}

// `row` counts through the whole batch.
INLINE void store_outputs(float* acc, const Columns* columns, const float* x_scales, Chunk* y,
                          u32 row, u32 col, u32 y_chunks) {
    UNROLL for (int i = 0; i < 8; i++) {
#if SCALED && defined(X_AS_IT_IS)
        acc[i] *= columns->scale[i] / SUM_UNIT;
#elif SCALED
        acc[i] *= x_scales[row] * columns->scale[i];
#endif
        acc[i] += columns->bias[i];
    }
    Chunk* to = y + (u64)row * y_chunks + col / ACTS_PER_CHUNK;
    UNROLL for (int i = 0; i < 8; i += ACTS_PER_CHUNK) store_chunk(to++, pack(acc + i));
}

// When K is split, partial sums wait in f32 as [split][row][group of 8 columns].
INLINE u64 partial_index(u32 split, u32 row, u32 col, u32 rows, u32 y_chunks) {
    return (((u64)split * rows + row) * (y_chunks * ACTS_PER_CHUNK) + col) / 4;
}

INLINE void store_partials(const float* acc, Chunk* to) {
    UNROLL for (int i = 0; i < 8; i += 4) {
        store_chunk(to++, {to_bits(acc[i]), to_bits(acc[i + 1]), to_bits(acc[i + 2]), to_bits(acc[i + 3])});
    }
}
