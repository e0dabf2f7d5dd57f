// Attention for few queries, as in decoding: y = softmax(Q K^T) V, for a task of attention/task.h.
//
// A team of `width` threads takes four keys a step, and each member eight elements of them, straight
// from global memory. The members' products meet in shared memory. Each team keeps a softmax of its
// own, and the teams are merged at the end. The next step's K and V are in flight meanwhile.
// Moves K and V once for each ROWS rows, and Q and y once.

#include "attention/block.h"
#include "attention/eights.h"

#define LEAST_WIDTH 4
// The rows whose results fit in the place of the products.
#define MERGED_ROWS (ROWS / 2)

#define FETCH(raw, rows, scales, chunks, dim, start)                                                  \
    UNROLL for (int d = 0; d < 4; d++) {                                                              \
        u64 key_row = first_key_row(&task) + smaller((start) + d * teams + team, task.end - 1);       \
        raw[d] = fetch_cache(rows, scales, key_row, chunks, smaller(member, (dim - 1) / 8));          \
    }

// Takes the step's scores into one row's softmax, and adds its values.
INLINE void accumulate(float* acc, float* largest, float* total, Four step, float values[4][8]) {
    float top = fmaxf(fmaxf(fmaxf(step.of[0], step.of[1]), fmaxf(step.of[2], step.of[3])), *largest);
    float fade = fast_exp2(*largest - top);
    *largest = top;
    *total *= fade;
    UNROLL for (int i = 0; i < 8; i++) acc[i] *= fade;
    UNROLL for (int d = 0; d < 4; d++) {
        float weight = fast_exp2(step.of[d] - top);
        *total += weight;
        UNROLL for (int i = 0; i < 8; i++) acc[i] = fmaf(weight, values[d][i], acc[i]);
    }
}

KERNEL(THREADS, MIN_BLOCKS)(ATTENTION_PARAMETERS, u32 width_log2 SHARED_PARAMETER) {
    Task task = TASK_OF(block_index());
    u32 width = 1u << width_log2, teams = THREADS >> width_log2;
    u32 member = thread_index() & (width - 1), team = thread_index() >> width_log2;
    SHARED Row* table = (SHARED Row*)shared_memory();
    // [row][half of an eight][member], [row][thread] and [row][team].
    SHARED Four* queries = (SHARED Four*)shared_memory() + ROWS;
    SHARED Four* products = queries + ROWS * V_COLS / 4;
    SHARED Four* steps = products + ROWS * THREADS;

    RawCache raw_k[4], raw_v[4];
    FETCH(raw_k, k, k_scales, k_chunks, head_dim, task.begin)
    FETCH(raw_v, v, v_scales, v_chunks, v_dim, task.begin)
    fill_table(table, &task);
    NO_UNROLL for (u32 row = team; row < task.rows; row += teams) {
        float values[8] = {0.0f};
        if (member * 8 < head_dim) decode_acts(fetch_acts(q, query_row(&task, row), q_chunks, member), values);
        store_eight(queries + row * (V_COLS / 4) + member, values, V_COLS / 8);
    }
    float acc[ROWS][8] = {{0.0f}}, largest[ROWS], totals[ROWS] = {0.0f};
    UNROLL for (int row = 0; row < ROWS; row++) largest[row] = LOWEST;
    block_sync();

    NO_UNROLL for (u32 start = task.begin; start < task.end; start += 4 * teams) {
        bool is_last = start + 4 * teams >= task.end;
        float values[4][8];
        UNROLL for (int d = 0; d < 4; d++) decode_cache(raw_k[d], values[d]);
        NO_UNROLL for (u32 row = 0; row < task.rows; row++) {
            float dots[4] = {0.0f};
            UNROLL for (int part = 0; part < 2; part++) {
                Four query = queries[row * (V_COLS / 4) + part * (V_COLS / 8) + member];
                UNROLL for (int i = 0; i < 16; i++) {
                    dots[i % 4] = fmaf(query.of[i / 4], values[i % 4][4 * part + i / 4], dots[i % 4]);
                }
            }
            store_four(products + row * THREADS + thread_index(), dots);
        }
        if (!is_last) FETCH(raw_k, k, k_scales, k_chunks, head_dim, start + 4 * teams)
        block_sync();

        // A thread adds up one score. Each team's begin at another member, and so in other banks.
        NO_UNROLL for (u32 at = thread_index(); at < task.rows * teams * 4; at += THREADS) {
            SHARED const float* parts = (SHARED const float*)products + (at / 4 * 4 << width_log2) + at % 4;
            float score = 0.0f;
            NO_UNROLL for (u32 first = 0; first < width; first += LEAST_WIDTH) {
                UNROLL for (int i = 0; i < LEAST_WIDTH; i++) score += parts[((first + i + at / 4) & (width - 1)) * 4];
            }
            SHARED const Row* row = table + (at / 4 << width_log2) / THREADS;
            u32 key = start + at % 4 * teams + (at / 4 & (teams - 1));
            ((SHARED float*)steps)[at] = masked(score * from_bits(scale_bits), key, row->begin, row->end);
        }
        block_sync();

        UNROLL for (int d = 0; d < 4; d++) decode_cache(raw_v[d], values[d]);
        UNROLL for (int row = 0; row < ROWS; row++) {
            if (row < task.rows) accumulate(acc[row], largest + row, totals + row, steps[row * teams + team], values);
        }
        if (!is_last) FETCH(raw_v, v, v_scales, v_chunks, v_dim, start + 4 * teams)
    }

    UNROLL for (int first = 0; first < ROWS; first += MERGED_ROWS) {
        if (first >= task.rows) break;
        block_sync();
        UNROLL for (int row = 0; row < MERGED_ROWS; row++) {
            store_eight(products + 2 * (row * THREADS + thread_index()), acc[first + row], 1);
            float summary[4] = {largest[first + row], totals[first + row]};
            if (member == 0) store_four(steps + row * teams + team, summary);
        }
        block_sync();
        u32 results = smaller(task.rows - first, MERGED_ROWS) * v_dim;
        NO_UNROLL for (u32 at = thread_index(); at < results; at += THREADS) {
            u32 row = at / v_dim, col = at % v_dim;
            SHARED const Four* summaries = steps + row * teams;
            SHARED const float* parts = (SHARED const float*)products + row * THREADS * 8 + col;
            float top = LOWEST, total = 0.0f, sum = 0.0f;
            NO_UNROLL for (u32 other = 0; other < teams; other++) top = fmaxf(top, summaries[other].of[0]);
            NO_UNROLL for (u32 other = 0; other < teams; other++) {
                float fade = fast_exp2(summaries[other].of[0] - top);
                total = fmaf(fade, summaries[other].of[1], total);
                sum = fmaf(fade, parts[other * width * 8], sum);
            }
            STORE_RESULT(table[first + row].query_row, col, sum, top, total)
        }
    }
}
