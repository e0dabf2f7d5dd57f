// Softmax for rows/rows.cu. Exponentials are taken against the thread's own maximum, and corrected by
// one factor once the row's is known, so a row needs one exponential an element and one barrier.

// What lies past the end of a row.
#define NEUTRAL MINUS_INFINITY

typedef struct __attribute__((aligned(8))) {
    float largest;
    // Of exp(x - largest).
    float sum;
} Summary;

INLINE Summary empty_summary() {
    Summary empty = {LOWEST, 0.0f};
    return empty;
}

INLINE Summary summarise(float* values, const u32* live) {
    Summary own = empty_summary();
    UNROLL for (int i = 0; i < VALUES; i++) own.largest = fmaxf(own.largest, values[i]);
    UNROLL for (int i = 0; i < VALUES; i++) {
        values[i] = fast_exp2((values[i] - own.largest) * LOG2_E);
        own.sum += values[i];
    }
    return own;
}

INLINE Summary lanes_merge(Summary own, u32 width SHARED_PARAMETER) {
    float largest = lanes_max(own.largest, width);
    Summary merged = {largest, lanes_sum(own.sum * fast_exp2((own.largest - largest) * LOG2_E), width)};
    return merged;
}

typedef float Finish;

INLINE Finish prepare_finish(Summary own, Summary row) {
    return fast_exp2((own.largest - row.largest) * LOG2_E) / row.sum;
}

INLINE void finish_chunk(float* values, Finish factor, GLOBAL const Chunk* gain,
                         GLOBAL const Chunk* shift) {
    UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) values[i] *= factor;
}
