// The softmax of unfused attention, in place on the scores that attention/tiles.cu has written.
//
// A warp takes a row, and a block THREADS / WARP rows of one tile. It reads the row twice, the
// second time from cache, and writes it once.

#include "attention/task.h"

#define BLOCK_ROWS (THREADS / WARP)

KERNEL(THREADS, 1)(ATTENTION_PARAMETERS, u32 blocks_a_tile SHARED_PARAMETER) {
    Task task = TASK_OF(block_index() / blocks_a_tile);
    u32 row = block_index() % blocks_a_tile * BLOCK_ROWS + thread_index() / WARP;
    u32 steps = row < task.rows ? (task.tile_end - task.tile_begin + KEYS - 1) / KEYS : 0;
    u32 chunks = steps * (KEYS / ACTS_PER_CHUNK);
    GLOBAL Chunk* own = scores + (u64)query_row(&task, row) * score_chunks;

    float values[ACTS_PER_CHUNK], largest = LOWEST, total = 0.0f;
    NO_UNROLL for (u32 at = thread_index() % WARP; at < chunks; at += WARP) {
        unpack(load_past_l1(own + at), values);
        float top = largest;
        UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) top = fmaxf(top, values[i]);
        total *= fast_exp2(largest - top);
        UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) total += fast_exp2(values[i] - top);
        largest = top;
    }
    float top = lanes_max(largest, WARP);
    float inverse = 1.0f / lanes_sum(total * fast_exp2(largest - top), WARP);
    NO_UNROLL for (u32 at = thread_index() % WARP; at < chunks; at += WARP) {
        unpack(load_past_l1(own + at), values);
        UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) values[i] = fast_exp2(values[i] - top) * inverse;
        store_chunk(own + at, pack(values));
    }
}
