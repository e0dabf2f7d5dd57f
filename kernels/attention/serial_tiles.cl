// Attention for many queries: y = softmax(Q K^T) V, for a task of attention/task.h.
//
// Each row of the tile has a lane, so the softmax never looks across lanes. Keys go by KEYS at a
// time. Both products keep TILE keys, or TILE columns of V, of all rows in registers.
// Moves K and V once for each tile, and Q and y once.
//   PASS == FUSED    All of it, with an online softmax.
//   PASS == SCORES   Writes the scores, -inf where masked, as [block][key][row].
//   PASS == SOFTMAX  Turns those into weights, in place.
//   PASS == VALUES   Multiplies V by them.

#include "attention/serial_cache.h"
#include "serial/transpose.h"

#define VECTORS (ROWS / LANES)
#define EACH_VECTOR UNROLL for (int j = 0; j < VECTORS; j++)
#define EACH_SUM UNROLL for (int i = 0; i < TILE; i++) EACH_VECTOR

// tile[i] += the sum over `count` turns of x[i * apart + turn * step] times that turn of the panel.
INLINE void multiply(float16 tile[TILE][VECTORS], const float* x, int apart, int step, const float16* panel, u32 count) {
    NO_UNROLL for (u32 turn = 0; turn < count; turn++, x += step, panel += VECTORS) {
        EACH_SUM tile[i][j] += (float16)x[i * apart] * panel[j];
    }
}

INLINE void take_scores(float16 dots[][VECTORS], float16 decoded[][KEYS], float16 queries[][VECTORS], u32 keys,
                        u32 head_dim, float scale) {
    NO_UNROLL for (u32 first = 0; first < keys; first += TILE) {
        float16 tile[TILE][VECTORS];
        EACH_SUM tile[i][j] = 0.0f;
        NO_UNROLL for (u32 at = 0; at < vectors_of(head_dim); at++) {
            multiply(tile, (const float*)(decoded[at] + first), LANES, 1, queries[at * LANES], LANES);
        }
        EACH_SUM dots[first + i][j] = tile[i][j] * scale;
    }
}

INLINE void add_values(float16 acc[][VECTORS], float16 decoded[][KEYS], float16 weights[][VECTORS], u32 keys,
                       u32 v_dim, const float16* fades) {
    NO_UNROLL for (u32 col = 0; col < vectors_of(v_dim) * LANES; col += TILE) {
        float16 tile[TILE][VECTORS];
        EACH_SUM tile[i][j] = acc[col + i][j] * fades[j];
        multiply(tile, (const float*)decoded[col / LANES] + col % LANES, 1, LANES, weights[0], keys);
        EACH_SUM acc[col + i][j] = tile[i][j];
    }
}

#if PASS == SOFTMAX

KERNEL(1, 1)(ATTENTION_PARAMETERS) {
    Task task = TASK_OF(block_index());
    scores += (u64)block_index() * ROWS * score_chunks;
    u32 end = (task.end - task.begin + TILE - 1) / TILE * TILE * VECTORS;
    float16 largest[VECTORS], totals[VECTORS];
    EACH_VECTOR largest[j] = LOWEST, totals[j] = 0.0f;
    for (u32 at = 0; at < end; at += VECTORS) EACH_VECTOR largest[j] = larger(largest[j], load_acts(scores, at + j));
    for (u32 at = 0; at < end; at += VECTORS) EACH_VECTOR {
        prefetch_line(scores, (u64)ROWS * score_chunks * 16 + (u64)(at + j) * ACT_BYTES);
        totals[j] += power_of_two(load_acts(scores, at + j) - largest[j]);
    }
    EACH_VECTOR totals[j] = 1.0f / totals[j];
    for (u32 at = 0; at < end; at += VECTORS) EACH_VECTOR {
        store_acts(scores, at + j, power_of_two(load_acts(scores, at + j) - largest[j]) * totals[j]);
    }
}

#else

KERNEL(1, 1)(ATTENTION_PARAMETERS) {
    Task task = TASK_OF(block_index());
    if (PASS != FUSED) scores += (u64)block_index() * ROWS * score_chunks;
    float16 queries[V_COLS][VECTORS], acc[V_COLS][VECTORS], dots[KEYS][VECTORS], decoded[MOST_VECTORS][KEYS];
    float16 largest[VECTORS], totals[VECTORS], fades[VECTORS], square[LANES];
    int begins[ROWS], ends[ROWS];
    u32 rows[ROWS];
    NO_UNROLL for (u32 row = 0; row < ROWS; row++) {
        rows[row] = query_row(&task, row), begins[row] = first_visible(&task, row), ends[row] = end_of_visible(&task, row);
        for (u32 line = 0; PASS != VALUES && line < q_chunks; line += 4) prefetch_line(q, ((u64)rows[row] * q_chunks + line) * 16);
    }
    NO_UNROLL for (u32 part = 0; PASS != VALUES && part < vectors_of(head_dim) * VECTORS; part++) {
        u32 at = part / VECTORS, j = part % VECTORS;
        NO_UNROLL for (u32 i = 0; i < LANES; i++) square[i] = load_vector(q + (u64)rows[j * LANES + i] * q_chunks, at, head_dim);
        transpose(square);
        UNROLL for (int i = 0; i < LANES; i++) queries[at * LANES + i][j] = square[i];
    }
    for (u32 col = 0; col < vectors_of(v_dim) * LANES; col++) EACH_VECTOR acc[col][j] = 0.0f;
    EACH_VECTOR largest[j] = LOWEST, totals[j] = PASS == FUSED ? 0.0f : 1.0f, fades[j] = 1.0f;

    for (u32 start = task.begin; start < task.end; start += KEYS) {
        u32 keys = (smaller(task.end - start, KEYS) + TILE - 1) / TILE * TILE;
        if (PASS != VALUES) {
            decode_step(decoded, k, k_scales, k_chunks, head_dim, &task, start, keys, true);
            take_scores(dots, decoded, queries, keys, head_dim, from_bits(scale_bits));
            bool is_masked = start < begins[ROWS - 1] || start + keys > ends[0];
            NO_UNROLL for (int key = 0; is_masked && key < keys; key++) EACH_VECTOR {
                int16 is_seen = vload16(j, begins) <= (int)start + key & vload16(j, ends) > (int)start + key;
                dots[key][j] = is_seen ? dots[key][j] : (float16)MINUS_INFINITY;
            }
        }
        if (PASS == FUSED) {
            EACH_VECTOR fades[j] = largest[j];
            NO_UNROLL for (u32 key = 0; key < keys; key++) EACH_VECTOR largest[j] = larger(largest[j], dots[key][j]);
            EACH_VECTOR fades[j] = power_of_two(fades[j] - largest[j]), totals[j] *= fades[j];
            NO_UNROLL for (u32 key = 0; key < keys; key++) EACH_VECTOR {
                dots[key][j] = power_of_two(dots[key][j] - largest[j]);
                totals[j] += dots[key][j];
            }
        } else {
            NO_UNROLL for (u32 key = 0; key < keys; key++) EACH_VECTOR {
                u32 at = (start - task.begin + key) * VECTORS + j;
                prefetch_line(scores, (u64)(at + KEYS * VECTORS) * ACT_BYTES);
                if (PASS == SCORES) store_acts(scores, at, dots[key][j]);
                if (PASS == VALUES) dots[key][j] = load_acts(scores, at);
            }
        }
        if (PASS != SCORES) {
            decode_step(decoded, v, v_scales, v_chunks, v_dim, &task, start, keys, true);
            add_values(acc, decoded, dots, keys, v_dim, fades);
        }
    }

    EACH_VECTOR totals[j] = 1.0f / totals[j];
    NO_UNROLL for (u32 part = 0; PASS != SCORES && part < vectors_of(v_dim) * VECTORS; part++) {
        u32 at = part / VECTORS, j = part % VECTORS;
        UNROLL for (int i = 0; i < LANES; i++) square[i] = acc[at * LANES + i][j] * totals[j];
        transpose(square);
        NO_UNROLL for (u32 i = 0; i < LANES && j * LANES + i < task.rows; i++) {
            store_vector(y + (u64)rows[j * LANES + i] * y_chunks, at, v_dim, square[i]);
        }
    }
}

#endif
