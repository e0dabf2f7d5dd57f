// The GEMM step on tensor cores from Ampere on. A step is 32 bytes of each row of x.

#include "matmul/swizzle.h"

#define STEPS (X_WIDTH / 2)

struct Fragments {
    u32 x[WARP_M / 16][4];
    u32 w[WARP_N / 8][2 / X_PER_W];
    Scales scales;
};

struct Accumulators {
    Sum of[WARP_M / 16][WARP_N / 8][4];
};

INLINE u32 lane_row() { return thread_index() % WARP / 4; }
INLINE u32 lane_col() { return thread_index() % 4; }

INLINE void load_fragments(Fragments* into, u32 x_tile, u32 w_tile, u32 step) {
    u32 lane = thread_index() % WARP;
    u32 x_at = x_tile + tile_offset(warp_row() + lane % 16, 2 * step + lane / 16, TILE_M, X_WIDTH);
    UNROLL for (int i = 0; i < WARP_M / 16; i++) load_four_matrices(into->x[i], x_at + i * 16 * X_WIDTH * 16);
#if X_PER_W == 1
    u32 w_at = w_tile + tile_offset(warp_col() + lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2, TILE_N, W_WIDTH);
#else
    u32 w_at = w_tile + tile_offset(warp_col() + lane, step, TILE_N, W_WIDTH);
#endif
    UNROLL for (int j = 0; j < WARP_N / 8; j += 2 * X_PER_W) {
        u32 words[4];
        load_four_matrices(words, w_at + j * 8 * W_WIDTH * 16);
        UNROLL for (int i = 0; i < 4; i++) into->w[j + i * X_PER_W / 2][i % (2 / X_PER_W)] = words[i];
    }
}

INLINE void multiply(Accumulators* acc, const Fragments* from) {
    UNROLL for (int j = 0; j < WARP_N / 8; j++) {
#if X_PER_W == 1
        const u32* w = from->w[j];
#else
        u32 w[2] = {even_weights(from->w[j][0]), odd_weights(from->w[j][0])};
#endif
        UNROLL for (int turn = 0; turn < WARP_M / 16; turn++) {
            // To and fro, so that each instruction shares an operand with the one before.
            int i = j % 2 ? WARP_M / 16 - 1 - turn : turn;
#ifdef BLOCK_SCALED
            int block[4] = {BIASED_ZERO, BIASED_ZERO, BIASED_ZERO, BIASED_ZERO};
            mma_i8(block, from->x[i], w);
            UNROLL for (int e = 0; e < 4; e++) {
                Sum* sum = &acc->of[i][j][e];
                *sum = add_block(*sum, block[e], &from->scales, 2 * i + e / 2, 2 * j + e % 2);
            }
#else
            JOIN(mma_, TENSOR_TYPE)(acc->of[i][j], from->x[i], w);
#endif
        }
    }
}

INLINE void settle(Accumulators*) {}

INLINE Sum lane_sum(const Accumulators* acc, int i, int j) { return acc->of[i / 2][j / 2][i % 2 * 2 + j % 2]; }
