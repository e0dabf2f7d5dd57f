// Attention for few queries, as in decoding: y = softmax(Q K^T) V, for a task of attention/task.h.
//
// Keys go by one for each lane. A step's K and V are decoded once, and then meet each row in turn,
// with an online softmax. Moves K and V once for each ROWS rows, and Q and y once.

#include "attention/serial_cache.h"

// Lane i of the result is the sum of the lanes of vector i.
INLINE float16 acc_of_lanes(float16* vectors) {
    UNROLL for (int count = LANES / 2; count > 0; count /= 2) {
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            if (i >= count) break;
            float16 a = vectors[2 * i], b = vectors[2 * i + 1];
            vectors[i] = (float16)(a.even, b.even) + (float16)(a.odd, b.odd);
        }
    }
    return vectors[0];
}

// Each turn of a row's arithmetic asks for its share of the next step, so memory is never idle.
INLINE void prefetch_share(global const Chunk* next_step, u32 at, u32 row, u32 rows) {
    NO_UNROLL for (u32 line = row; line < KEYS * WEIGHT_BYTES / 64; line += rows) {
        prefetch_stream(next_step, at * KEYS * WEIGHT_BYTES + line * 64);
    }
}

KERNEL(1, 1)(ATTENTION_PARAMETERS) {
    Task task = TASK_OF(block_index());
    float16 queries[ROWS][MOST_VECTORS], acc[ROWS][MOST_VECTORS], totals[ROWS], decoded[MOST_VECTORS][KEYS];
    float16 weights[ROWS];
    float largest[ROWS];
    int begins[ROWS], ends[ROWS];
    for (u32 row = 0; row < task.rows; row++) {
        global const Chunk* query = q + (u64)query_row(&task, row) * q_chunks;
        for (u32 at = 0; at < vectors_of(head_dim); at++) queries[row][at] = load_vector(query, at, head_dim);
        for (u32 at = 0; at < vectors_of(v_dim); at++) acc[row][at] = 0.0f;
        totals[row] = 0.0f, largest[row] = LOWEST;
        begins[row] = first_visible(&task, row), ends[row] = end_of_visible(&task, row);
    }

    for (u32 start = task.begin; start < task.end; start += KEYS) {
        u64 next = first_key_row(&task) + start + KEYS;
        decode_step(decoded, k, k_scales, k_chunks, head_dim, &task, start, KEYS, false);
        NO_UNROLL for (u32 row = 0; row < task.rows; row++) {
            float16 dots[KEYS];
            UNROLL for (int key = 0; key < KEYS; key++) dots[key] = 0.0f;
            NO_UNROLL for (u32 at = 0; at < vectors_of(head_dim); at++) {
                prefetch_share(k + next * k_chunks, at, row, task.rows);
                UNROLL for (int key = 0; key < KEYS; key++) dots[key] += queries[row][at] * decoded[at][key];
            }
            int16 keys = LANE_INDEX + (int)start;
            float16 step = acc_of_lanes(dots) * from_bits(scale_bits);
            step = keys >= begins[row] & keys < ends[row] ? step : (float16)MINUS_INFINITY;
            float top = largest_of_lanes(step);
            if (top > largest[row]) {
                float16 fade = power_of_two((float16)(largest[row] - top));
                NO_UNROLL for (u32 at = 0; at < vectors_of(v_dim); at++) acc[row][at] *= fade;
                totals[row] *= fade, largest[row] = top;
            }
            weights[row] = power_of_two(step - largest[row]);
            totals[row] += weights[row];
        }
        decode_step(decoded, v, v_scales, v_chunks, v_dim, &task, start, KEYS, false);
        NO_UNROLL for (u32 row = 0; row < task.rows; row++) {
            const float* weight = (const float*)(weights + row);
            NO_UNROLL for (u32 at = 0; at < vectors_of(v_dim); at++) {
                prefetch_share(v + next * v_chunks, at, row, task.rows);
                float16 chains[4] = {acc[row][at], 0.0f, 0.0f, 0.0f};
                UNROLL for (int key = 0; key < KEYS; key++) chains[key % 4] += weight[key] * decoded[at][key];
                acc[row][at] = chains[0] + chains[1] + (chains[2] + chains[3]);
            }
        }
    }

    for (u32 row = 0; row < task.rows; row++) {
        global Chunk* output = y + (u64)query_row(&task, row) * y_chunks;
        float inverse = 1.0f / sum_of_lanes(totals[row]);
        for (u32 at = 0; at < vectors_of(v_dim); at++) store_vector(output, at, v_dim, acc[row][at] * inverse);
    }
}
