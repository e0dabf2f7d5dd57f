// RMS normalisation for rows/rows.cu.

// What lies past the end of a row.
#define NEUTRAL 0.0f

typedef struct __attribute__((aligned(8))) {
    float count;
    float squares;
} Summary;

INLINE Summary empty_summary() {
    Summary empty = {0.0f, 0.0f};
    return empty;
}

INLINE Summary summarise(float* values, const u32* live) {
    Summary own = empty_summary();
    UNROLL for (int d = 0; d < DEPTH; d++) {
        float of_chunk = 0.0f;
        UNROLL for (int i = d * ACTS_PER_CHUNK; i < (d + 1) * ACTS_PER_CHUNK; i++) {
            of_chunk = fmaf(values[i], values[i], of_chunk);
        }
        own.squares += of_chunk;
        own.count += (float)live[d];
    }
    return own;
}

INLINE Summary lanes_merge(Summary own, u32 width SHARED_PARAMETER) {
    float count = lanes_sum(own.count, width);
    Summary merged = {count, lanes_sum(own.squares, width)};
    return merged;
}

typedef float Finish;

INLINE Finish prepare_finish(Summary own, Summary row) { return rsqrtf(row.squares / row.count + EPSILON); }

INLINE void finish_chunk(float* values, Finish factor, GLOBAL const Chunk* gain,
                         GLOBAL const Chunk* shift) {
    float gains[ACTS_PER_CHUNK];
    unpack(load_reused(gain), gains);
    UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) values[i] *= factor * gains[i];
}
