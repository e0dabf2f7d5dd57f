// Attention on the ordinary cores: y = softmax(Q K^T) V, for a task of attention/task.h.
//
// Keys go by KEYS at a time. A thread has the scores of 8 rows and 4 keys in registers, and the accumulators
// of those rows in 4 columns of each half of V_COLS. Operands are decoded on their way into shared
// memory, TILE_DEPTH dimensions or keys at a time. Moves K and V once for each tile, and y once.
//   PASS == FUSED   All of it, with an online softmax.
//   PASS == SCORES  Writes the scores, -inf where masked, from the tile's first key to a whole step.
//   PASS == VALUES  Multiplies V by what attention/softmax.cu has made of those.

#include "attention/block.h"
#include "attention/eights.h"

#define TILE_DEPTH 32
// The threads that share rows.
#define ACROSS 16
#define HALF (V_COLS / 2)
// In Fours. Odd, so that neighbouring rows begin in other banks.
#define TILE_DEPTH_PITCH (TILE_DEPTH / 4 + 1)
#define WEIGHT_PITCH (KEYS / 4 + 1)
#define VALUE_PITCH (HALF / 4)

// A warp has 16 neighbouring rows, so that one without any real row has nothing to do.
INLINE u32 own_row(int i) { return thread_index() / WARP * 16 + thread_index() / ACROSS % 2 + 2 * i; }
INLINE u32 own_lane() { return thread_index() % ACROSS; }

INLINE void multiply_keys(float dots[8][4], SHARED const Four* queries, SHARED const Four* keys, u32 fours) {
    NO_UNROLL for (u32 at = 0; at < fours; at++) {
        Four key[4];
        UNROLL for (int j = 0; j < 4; j++) key[j] = keys[(own_lane() + ACROSS * j) * TILE_DEPTH_PITCH + at];
        UNROLL for (int i = 0; i < 8; i++) {
            Four query = queries[own_row(i) * TILE_DEPTH_PITCH + at];
            UNROLL for (int e = 0; e < 16; e++) dots[i][e % 4] = fmaf(query.of[e / 4], key[e % 4].of[e / 4], dots[i][e % 4]);
        }
    }
}

INLINE void multiply_values(float acc[8][4], SHARED const Four* weights, SHARED const Four* values, u32 fours) {
    NO_UNROLL for (u32 at = 0; at < fours; at++) {
        Four value[4];
        UNROLL for (int j = 0; j < 4; j++) value[j] = values[(4 * at + j) * VALUE_PITCH + own_lane()];
        UNROLL for (int i = 0; i < 8; i++) {
            Four weight = weights[own_row(i) * WEIGHT_PITCH + at];
            UNROLL for (int e = 0; e < 16; e++) acc[i][e % 4] = fmaf(weight.of[e / 4], value[e / 4].of[e % 4], acc[i][e % 4]);
        }
    }
}

KERNEL(THREADS, MIN_BLOCKS)(ATTENTION_PARAMETERS SHARED_PARAMETER) {
    Task task = TASK_OF(block_index());
    SHARED Row* table = (SHARED Row*)shared_memory();
    SHARED Four* queries = (SHARED Four*)shared_memory() + ROWS;
    SHARED Four* keys = queries + ROWS * TILE_DEPTH_PITCH;
    SHARED Four* values = keys + KEYS * TILE_DEPTH_PITCH;
    // In the place of the queries and the keys.
    SHARED Four* weights = queries;
    bool has_rows = own_row(0) < task.rows;

    fill_table(table, &task);
    float acc[2][8][4] = {{{0.0f}}}, largest[8], totals[8] = {0.0f};
    UNROLL for (int i = 0; i < 8; i++) largest[i] = LOWEST;

    NO_UNROLL for (u32 start = task.begin; start < task.end; start += KEYS) {
        float decoded[8];
#if PASS == VALUES
        block_sync();
        NO_UNROLL for (u32 at = thread_index(); at < task.rows * (KEYS / 8); at += THREADS) {
            u32 row = at / (KEYS / 8), eight = at % (KEYS / 8);
            decode_acts(fetch_acts(scores, table[row].query_row, score_chunks, (start - task.tile_begin) / 8 + eight), decoded);
            store_eight(weights + row * WEIGHT_PITCH + 2 * eight, decoded, 1);
        }
#else
        float dots[8][4] = {{0.0f}};
        NO_UNROLL for (u32 first = 0; first < head_dim; first += TILE_DEPTH) {
            u32 eight = thread_index() % (TILE_DEPTH / 8), dims = smaller(head_dim - first, TILE_DEPTH);
            block_sync();
            UNROLL for (int turn = 0; turn < KEYS * TILE_DEPTH / 8 / THREADS; turn++) {
                u32 row = (thread_index() + turn * THREADS) / (TILE_DEPTH / 8), at = first / 8 + smaller(eight, (dims - 1) / 8);
                u64 key_row = first_key_row(&task) + smaller(start + row, task.end - 1);
                RawActs query = fetch_acts(q, table[row].query_row, q_chunks, at);
                decode_cache(fetch_cache(k, k_scales, key_row, k_chunks, at), decoded);
                store_eight(keys + row * TILE_DEPTH_PITCH + 2 * eight, decoded, 1);
                decode_acts(query, decoded);
                store_eight(queries + row * TILE_DEPTH_PITCH + 2 * eight, decoded, 1);
            }
            block_sync();
            if (has_rows) multiply_keys(dots, queries, keys, (dims + 3) / 4);
        }
        if (PASS == FUSED) block_sync();
        UNROLL for (int i = 0; i < 8; i++) {
            SHARED const Row* row = table + own_row(i);
            float top = largest[i];
            UNROLL for (int j = 0; j < 4; j++) {
                u32 key = start + own_lane() + ACROSS * j;
                dots[i][j] = masked(dots[i][j] * from_bits(scale_bits), key, row->begin, row->end);
                top = fmaxf(top, dots[i][j]);
                if (PASS == SCORES && own_row(i) < task.rows) {
                    ((GLOBAL Act*)(scores + (u64)row->query_row * score_chunks))[key - task.tile_begin] = float_to_act(dots[i][j]);
                }
            }
            if (PASS == SCORES) continue;
            top = lanes_max(top, ACROSS);
            float fade = fast_exp2(largest[i] - top);
            largest[i] = top;
            totals[i] *= fade;
            UNROLL for (int j = 0; j < 4; j++) {
                float weight = fast_exp2(dots[i][j] - top);
                ((SHARED float*)(weights + own_row(i) * WEIGHT_PITCH))[own_lane() + ACROSS * j] = weight;
                totals[i] += weight;
                acc[0][i][j] *= fade;
                acc[1][i][j] *= fade;
            }
        }
#endif

#if PASS != SCORES
        UNROLL for (int part = 0; part < 2; part++) {
            u32 first_col = task.first_col + part * HALF;
            if (first_col >= v_dim) break;
            NO_UNROLL for (u32 first = 0; first < smaller(task.end - start, KEYS); first += TILE_DEPTH) {
                u32 eight = thread_index() % (HALF / 8);
                if (part > 0 || first > 0) block_sync();
                UNROLL for (int turn = 0; turn < TILE_DEPTH * HALF / 8 / THREADS; turn++) {
                    u32 row = (thread_index() + turn * THREADS) / (HALF / 8), at = smaller(first_col / 8 + eight, (v_dim - 1) / 8);
                    u64 key_row = first_key_row(&task) + smaller(start + first + row, task.end - 1);
                    decode_cache(fetch_cache(v, v_scales, key_row, v_chunks, at), decoded);
                    store_eight(values + row * VALUE_PITCH + 2 * eight, decoded, 1);
                }
                block_sync();
                if (has_rows && first_col + 4 * own_lane() < v_dim) {
                    multiply_values(acc[part], weights + first / 4, values, (smaller(task.end - start - first, TILE_DEPTH) + 3) / 4);
                }
            }
        }
#endif
    }

#if PASS != SCORES
    // Through shared memory, so that neighbouring threads store neighbouring columns.
    UNROLL for (int i = 0; i < 8; i++) totals[i] = PASS == FUSED ? lanes_sum(totals[i], ACROSS) : task.split == 0;
    UNROLL for (int part = 0; part < 2; part++) {
        u32 first_col = task.first_col + part * HALF;
        if (first_col >= v_dim) break;
        block_sync();
        UNROLL for (int i = 0; i < 8; i++) {
            float summary[4] = {largest[i], totals[i]};
            store_four(weights + own_row(i) * WEIGHT_PITCH + own_lane(), acc[part][i]);
            if (own_lane() == 0) store_four(weights + own_row(i) * WEIGHT_PITCH + ACROSS, summary);
        }
        block_sync();
        u32 col = first_col + thread_index() % HALF;
        NO_UNROLL for (u32 row = thread_index() / HALF; row < task.rows && col < v_dim; row += THREADS / HALF) {
            SHARED const float* results = (SHARED const float*)(weights + row * WEIGHT_PITCH);
            STORE_RESULT(table[row].query_row, col, results[col - first_col], results[HALF], results[HALF + 1])
        }
    }
#endif
}
