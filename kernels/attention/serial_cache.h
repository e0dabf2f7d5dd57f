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

// Decodes `keys` rows, a multiple of 4, from the task's key `start` on. Past its end the last key is
// repeated. If `prefetches`, it asks for the rows that follow.
INLINE void decode_step(float16 decoded[][KEYS], global const Chunk* rows, global const u16* scales, u32 chunks,
                        u32 dim, const Task* task, u32 start, u32 keys, bool prefetches) {
    NO_UNROLL for (u32 first = 0; first < keys; first += 4) {
        u64 index[4];
        UNROLL for (int i = 0; i < 4; i++) index[i] = first_key_row(task) + smaller(start + first + i, task->end - 1);
#ifdef BLOCK_SCALED
        prefetch_line(scales + index[0] * (chunks / CHUNKS_PER_SCALE), AHEAD_BYTES / 4);
        NO_UNROLL for (u32 at = 0; at < vectors_of(dim); at += 2) {
            UNROLL for (int i = 0; i < 4; i++) {
                global const Chunk* row = rows + index[i] * chunks;
                float16 scale = scale_of_block(scales + index[i] * (chunks / CHUNKS_PER_SCALE), at / 2);
                if (prefetches) prefetch_stream(row, at * WEIGHT_BYTES);
                UNROLL for (int j = 0; j < 2; j++) decoded[at + j][first + i] = load_weights(row, at + j) * scale;
            }
        }
#else
        NO_UNROLL for (u32 at = 0; at < dim / LANES; at++) {
            UNROLL for (int i = 0; i < 4; i++) {
                if (prefetches) prefetch_stream(rows + index[i] * chunks, at * WEIGHT_BYTES);
                decoded[at][first + i] = load_weights(rows + index[i] * chunks, at);
            }
        }
        NO_UNROLL for (u32 i = 0; dim % LANES && i < 4; i++) {
            u64 own = first_key_row(task) + smaller(start + first + i, task->end - 1);
            decoded[dim / LANES][first + i] = load_last_weights(rows + own * chunks, dim);
        }
#endif
    }
}
