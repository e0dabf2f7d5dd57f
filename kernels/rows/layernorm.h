// Layernorm for rows/rows.cu. Squares are taken about each thread's own mean and merged by Chan's
// rule, so a mean far from zero costs no precision and a row needs one barrier.

// What lies past the end of a row.
#define NEUTRAL 0.0f

typedef struct __attribute__((aligned(16))) {
    float count;
    float mean;
    // Of (x - mean)^2.
    float squares;
} Summary;

INLINE Summary empty_summary() {
    Summary empty = {0.0f, 0.0f, 0.0f};
    return empty;
}

INLINE Summary summarise(float* values, const u32* live) {
    u32 count = 0;
    float sum = 0.0f;
    UNROLL for (int d = 0; d < DEPTH; d++) {
        float of_chunk = 0.0f;
        UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) of_chunk += values[d * ACTS_PER_CHUNK + i];
        sum += of_chunk;
        count += live[d];
    }
    Summary own = {(float)count, sum / fmaxf((float)count, 1.0f), 0.0f};
    fill_cut_chunk(values, live, own.mean);
    UNROLL for (int d = 0; d < DEPTH; d++) {
        if (live[d] == 0) break;
        float of_chunk = 0.0f;
        UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) {
            float apart = values[d * ACTS_PER_CHUNK + i] - own.mean;
            of_chunk = fmaf(apart, apart, of_chunk);
        }
        own.squares += of_chunk;
    }
    return own;
}

INLINE Summary lanes_merge(Summary own, u32 width SHARED_PARAMETER) {
    float count = lanes_sum(own.count, width);
    float mean = lanes_sum(own.count * own.mean, width) / fmaxf(count, 1.0f);
    float apart = own.mean - mean;
    Summary merged = {count, mean, lanes_sum(fmaf(own.count * apart, apart, own.squares), width)};
    return merged;
}

typedef struct {
    float mean;
    float inverse_deviation;
} Finish;

INLINE Finish prepare_finish(Summary own, Summary row) {
    Finish finish = {row.mean, rsqrtf(row.squares / row.count + EPSILON)};
    return finish;
}

INLINE void finish_chunk(float* values, Finish row, GLOBAL const Chunk* gain,
                         GLOBAL const Chunk* shift) {
    float gains[ACTS_PER_CHUNK], shifts[ACTS_PER_CHUNK];
    unpack(load_reused(gain), gains);
    unpack(load_reused(shift), shifts);
    UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) {
        values[i] = fmaf((values[i] - row.mean) * row.inverse_deviation, gains[i], shifts[i]);
    }
}
