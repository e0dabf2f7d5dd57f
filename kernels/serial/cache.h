// What the serial attention kernels share: rows of Q and y, and steps of KEYS rows of K or V.

#include "attention/task.h"
#include "serial/lanes.h"
#include "serial/exponential.h"

// The vectors of the longest row.
#define MOST_VECTORS (V_COLS / LANES)

INLINE u32 vectors_of(u32 dim) { return (dim + LANES - 1) / LANES; }

INLINE float16 load_vector(global const Chunk* row, u32 at, u32 dim) {
    return at < dim / LANES ? load_acts(row, at) : load_last_acts(row, dim);
}

INLINE void store_vector(global Chunk* row, u32 at, u32 dim, float16 values) {
    if (at < dim / LANES) {
        store_acts(row, at, values);
    } else {
        store_last_acts(row, dim, values);
    }
}

// Decodes `keys` rows from the task's key `start` on. Past its end the last key is repeated.
INLINE void decode_step(float16 decoded[][KEYS], global const Chunk* rows, global const u16* scales, u32 chunks,
                        u32 dim, const Task* task, u32 start, u32 keys) {
    NO_UNROLL for (u32 key = 0; key < keys; key++) {
        u64 index = first_key_row(task) + smaller(start + key, task->end - 1);
        global const Chunk* row = rows + index * chunks;
#ifdef BLOCK_SCALED
        global const u16* of_row = scales + index * (chunks / CHUNKS_PER_SCALE);
        prefetch_line(of_row, AHEAD_BYTES / 4);
        NO_UNROLL for (u32 at = 0; at < vectors_of(dim); at += 2) {
            float16 scale = scale_of_block(of_row, at / 2);
            prefetch_stream(row, at * WEIGHT_BYTES);
            UNROLL for (int i = 0; i < 2; i++) decoded[at + i][key] = load_weights(row, at + i) * scale;
        }
#else
        NO_UNROLL for (u32 at = 0; at < dim / LANES; at++) {
            prefetch_stream(row, at * WEIGHT_BYTES);
            decoded[at][key] = load_weights(row, at);
        }
        if (dim % LANES) decoded[dim / LANES][key] = load_last_weights(row, dim);
#endif
    }
}
