// Quantises x to int8 with a scale for each X_RUN elements, in the order that the weights' header
// asks for. The arithmetic is that of the reference, step for step.
//
// A thread takes one run. Reads x and writes its codes once. A row of x is `x_chunks` long, one of
// codes has `runs` runs, and one of scales has `pitch`; all are padded with zeros.

KERNEL(THREADS, 1)(GLOBAL const Chunk* x, GLOBAL Chunk* codes, GLOBAL float* scales, u32 rows,
                   u32 x_chunks, u32 runs, u32 pitch) {
    u32 index = block_index() * THREADS + thread_index();
    u32 row = index / pitch, run = index % pitch;
    if (row >= rows) return;

    Chunk chunks[X_RUN / ACTS_PER_CHUNK] = {};
    UNROLL for (int i = 0; i < X_RUN / ACTS_PER_CHUNK; i++) {
        u32 at = run * (X_RUN / ACTS_PER_CHUNK) + i;
        if (at < x_chunks) chunks[i] = load_reused(x + (u64)row * x_chunks + at);
    }
    float values[X_RUN], largest = 0.0f;
    UNROLL for (int i = 0; i < X_RUN / ACTS_PER_CHUNK; i++) unpack(chunks[i], values + i * ACTS_PER_CHUNK);
    UNROLL for (int i = 0; i < X_RUN; i++) largest = fmaxf(largest, fabsf(values[i]));

    scales[index] = largest / 127.0f * SUM_UNIT;
    if (run >= runs) return;
    float inverse = largest > 0.0f ? divide(127.0f, largest) : 0.0f;
    UNROLL for (int part = 0; part < X_RUN / 16; part++) {
        Chunk chunk = {};
        UNROLL for (int i = 0; i < 16; i++) {
            u32 code = round_to_even(values[X_ELEMENT(16 * part + i)] * inverse) & 0xffu;
            chunk.word[i / 4] |= code << i % 4 * 8;
        }
        store_chunk(codes + ((u64)row * runs + run) * (X_RUN / 16) + part, chunk);
    }
}
