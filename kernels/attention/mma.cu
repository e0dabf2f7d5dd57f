// Attention on the tensor cores from Ampere on, in f16 or bf16: y = softmax(Q K^T) V, for a task of
// attention/task.h.
//
// The tile of Q stays in shared memory. Keys go by KEYS at a time: V arrives while the scores are
// taken, and the next K while V is multiplied. A warp takes 32 rows, and keeps their scores and
// their V_COLS accumulators in registers. A lane's scores are just what it must give the second product.
// Moves K and V once for each tile, and Q and y once.

#include "attention/block.h"

#define multiply JOIN(mma_, ACT_TYPE)
// In bytes. An odd number of chunks puts the eight rows of a matrix in different banks.
#define V_PITCH (V_COLS * 2 + 16)
// The threads that copy a row.
#define COPIERS 8

// A lane has 4 rows. Row i is in elements 2 (i % 2) and the next of fragment i / 2.
INLINE u32 lane_row(int i) { return thread_index() / WARP * 32 + thread_index() % WARP / 4 + 8 * i; }
INLINE u32 lane_col(int pair) { return 8 * pair + 2 * (thread_index() % 4); }

// Copies `chunks` chunks of KEYS rows. Past `real_rows` or `real_chunks` it writes zeros.
INLINE void copy_keys(u32 tile, u32 pitch, const Chunk* from, u32 row_chunks, u32 real_rows, u32 chunks,
                      u32 real_chunks) {
    NO_UNROLL for (u32 chunk = thread_index() % COPIERS; chunk < chunks; chunk += COPIERS) {
        UNROLL for (int down = 0; down < KEYS; down += THREADS / COPIERS) {
            u32 row = thread_index() / COPIERS + down;
            start_copy(tile + row * pitch + chunk * 16, from + row * row_chunks + chunk, row < real_rows && chunk < real_chunks);
        }
    }
    end_copy_group();
}

INLINE void take_scores(float dots[2][KEYS / 8][4], u32 q_tile, u32 k_tile, u32 pitch, u32 chunks) {
    u32 lane = thread_index() % WARP;
    u32 q_at = q_tile + (thread_index() / WARP * 32 + lane % 16) * pitch + lane / 16 * 16;
    u32 k_at = k_tile + (lane / 16 * 8 + lane % 8) * pitch + lane / 8 % 2 * 16;
    NO_UNROLL for (u32 bytes = 0; bytes < chunks * 16; bytes += 32) {
        u32 queries[2][4], keys[4];
        UNROLL for (int i = 0; i < 2; i++) load_four_matrices(queries[i], q_at + 16 * i * pitch + bytes);
        UNROLL for (int j = 0; j < KEYS / 8; j += 2) {
            load_four_matrices(keys, k_at + 8 * j * pitch + bytes);
            UNROLL for (int e = 0; e < 4; e++) multiply(dots[e % 2][j + e / 2], queries[e % 2], keys + e / 2 * 2);
        }
    }
}

INLINE void add_values(float acc[2][V_COLS / 8][4], float weights[2][KEYS / 8][4], u32 v_tile) {
    u32 v_at = v_tile + thread_index() % 16 * V_PITCH + thread_index() % WARP / 16 * 16;
    UNROLL for (int step = 0; step < KEYS / 16; step++) {
        u32 pairs[2][4], values[4];
        UNROLL for (int e = 0; e < 8; e++) {
            const float* two = weights[e / 4][2 * step + e / 2 % 2] + e % 2 * 2;
            pairs[e / 4][e % 4] = act_pair(two[0], two[1]);
        }
        UNROLL for (int j = 0; j < V_COLS / 8; j += 2) {
            load_four_transposed(values, v_at + 16 * step * V_PITCH + 16 * j);
            UNROLL for (int e = 0; e < 4; e++) multiply(acc[e % 2][j + e / 2], pairs[e % 2], values + e / 2 * 2);
        }
    }
}

// Element j of a lane's row i, in its scores or its accumulators.
#define OF_ROW(fragments, i, j) fragments[(i) / 2][(j) / 2][(i) % 2 * 2 + (j) % 2]

KERNEL(THREADS, MIN_BLOCKS)(ATTENTION_PARAMETERS) {
    Task task = TASK_OF(block_index());
    Row* table = (Row*)shared_memory();
    u32 pitch = k_chunks * 16 + 16;
    u32 q_tile = shared_base() + ROWS * 16, k_tile = q_tile + ROWS * pitch, v_tile = k_tile + KEYS * pitch;
    k += first_key_row(&task) * k_chunks;
    v += first_key_row(&task) * v_chunks + task.first_col / 8;
    bool has_rows = thread_index() / WARP * 32 < task.rows;

    fill_table(table, &task);
    block_sync();
    NO_UNROLL for (u32 row = thread_index() / COPIERS; row < ROWS; row += THREADS / COPIERS) {
        const Chunk* from = q + (u64)table[row].query_row * q_chunks;
        NO_UNROLL for (u32 chunk = thread_index() % COPIERS; chunk < k_chunks; chunk += COPIERS) {
            start_copy(q_tile + row * pitch + chunk * 16, from + chunk, row < task.rows);
        }
    }
    copy_keys(k_tile, pitch, k + (u64)task.begin * k_chunks, k_chunks, task.end - task.begin, k_chunks, k_chunks);

    float acc[2][V_COLS / 8][4] = {}, largest[4] = {LOWEST, LOWEST, LOWEST, LOWEST}, totals[4] = {};
    NO_UNROLL for (u32 start = task.begin; start < task.end; start += KEYS) {
        // Each barrier says both that one operand has landed and that the other has been read.
        WAIT_FOR_COPIES(0);
        block_sync();
        copy_keys(v_tile, V_PITCH, v + (u64)start * v_chunks, v_chunks, task.end - start, V_COLS / 8,
                  v_chunks - task.first_col / 8);
        float dots[2][KEYS / 8][4] = {};
        if (has_rows) take_scores(dots, q_tile, k_tile, pitch, k_chunks);
        WAIT_FOR_COPIES(0);
        block_sync();
        u32 next = start + KEYS;
        if (next < task.end) {
            copy_keys(k_tile, pitch, k + (u64)next * k_chunks, k_chunks, task.end - next, k_chunks, k_chunks);
        }
        if (!has_rows) continue;

        if (start < table[ROWS - 1].begin || start + KEYS > table[0].end) {
            UNROLL for (int i = 0; i < 4; i++) {
                Row row = table[lane_row(i)];
                UNROLL for (int j = 0; j < KEYS / 4; j++) {
                    OF_ROW(dots, i, j) = masked(OF_ROW(dots, i, j), start + lane_col(j / 2) + j % 2, row.begin, row.end);
                }
            }
        }
        UNROLL for (int i = 0; i < 4; i++) {
            float top = OF_ROW(dots, i, 0);
            UNROLL for (int j = 1; j < KEYS / 4; j++) top = fmaxf(top, OF_ROW(dots, i, j));
            top = fmaxf(lanes_max(top, 4) * from_bits(scale_bits), largest[i]);
            float fade = fast_exp2(largest[i] - top);
            largest[i] = top;
            totals[i] *= fade;
            UNROLL for (int j = 0; j < KEYS / 4; j++) {
                OF_ROW(dots, i, j) = fast_exp2(fmaf(OF_ROW(dots, i, j), from_bits(scale_bits), -top));
                totals[i] += OF_ROW(dots, i, j);
            }
            UNROLL for (int j = 0; j < V_COLS / 4; j++) OF_ROW(acc, i, j) *= fade;
        }
        add_values(acc, dots, v_tile);
    }
    // A block without keys still has its first copies in flight.
    WAIT_FOR_COPIES(0);

    UNROLL for (int i = 0; i < 4; i++) {
        float total = lanes_sum(totals[i], 4);
        if (lane_row(i) >= task.rows) continue;
        u32 row = table[lane_row(i)].query_row, first = task.first_col + lane_col(0);
        if (splits == 1) {
            u32* to = (u32*)(y + (u64)row * y_chunks) + first / 2;
            float inverse = 1.0f / total;
            UNROLL for (int j = 0; j < V_COLS / 4; j += 2) {
                if (first + 4 * j < v_dim) to[2 * j] = act_pair(OF_ROW(acc, i, j) * inverse, OF_ROW(acc, i, j + 1) * inverse);
            }
        } else {
            float* partial = PARTIAL_OF(row, task.split);
            if (first == 0) partial[v_dim] = largest[i], partial[v_dim + 1] = total;
            UNROLL for (int j = 0; j < V_COLS / 4; j++) {
                if (first + j / 2 * 8 + j % 2 < v_dim) (partial + first)[j / 2 * 8 + j % 2] = OF_ROW(acc, i, j);
            }
        }
    }
}
