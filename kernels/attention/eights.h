// Rows of Q, K and V, eight neighbouring elements at a time. Fetching is apart from decoding, so
// that loads can be in flight during arithmetic.

typedef struct {
    Chunk chunk[8 / ACTS_PER_CHUNK];
} RawActs;

INLINE RawActs fetch_acts(GLOBAL const Chunk* rows, u64 row, u32 chunks, u32 eight) {
    RawActs raw;
    UNROLL for (int i = 0; i < 8 / ACTS_PER_CHUNK; i++) {
        raw.chunk[i] = load_reused(rows + row * chunks + eight * (8 / ACTS_PER_CHUNK) + i);
    }
    return raw;
}

INLINE void decode_acts(RawActs raw, float* values) {
    UNROLL for (int i = 0; i < 8 / ACTS_PER_CHUNK; i++) unpack(raw.chunk[i], values + i * ACTS_PER_CHUNK);
}

#ifdef BLOCK_SCALED

typedef struct {
    u64 codes;
    u16 scale;
} RawCache;

INLINE RawCache fetch_cache(GLOBAL const Chunk* rows, GLOBAL const u16* scales, u64 row, u32 chunks, u32 eight) {
    RawCache raw = {((GLOBAL const u64*)rows)[row * chunks * 2 + eight], scales[row * (chunks / 2) + eight / 4]};
    return raw;
}

// A code with its sign flipped, in the last bits of 2^23, is a float already. That saves the
// conversion, which runs at a fraction of an addition's rate.
INLINE void decode_cache(RawCache raw, float* values) {
    float scale = scale_to_float(raw.scale);
    UNROLL for (int i = 0; i < 8; i++) {
        u32 code = (u32)(raw.codes >> i / 4 * 32) >> i % 4 * 8 & 0xffu;
        values[i] = (from_bits(code ^ 0x4b000080u) - 8388736.0f) * scale;
    }
}

#else

typedef RawActs RawCache;
#define fetch_cache(rows, scales, row, chunks, eight) fetch_acts(rows, row, chunks, eight)
#define decode_cache decode_acts

#endif

// Floats in shared memory, a chunk at a time.
typedef struct __attribute__((aligned(16))) {
    float of[4];
} Four;

INLINE void store_four(SHARED Four* to, const float* values) {
    Four four = {{values[0], values[1], values[2], values[3]}};
    *to = four;
}

INLINE void store_eight(SHARED Four* to, const float* values, u32 apart) {
    store_four(to, values);
    store_four(to + apart, values + 4);
}
