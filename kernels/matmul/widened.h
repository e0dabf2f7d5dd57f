// Multiplies a K tile of matmul/gemm_widened.cu, a block of 32 elements at a time.
//
// Codes become whole numbers in f16, and a block's scale multiplies its sums in f32. A weight that
// was scaled in f16 would be rounded, by more than a product may err.
//
// The format gives widen(), which makes f16 pairs of a word of codes. A lane so gets eight weights of
// each row and block, in runs of F16_RUN neighbours, and the four lanes of a row have neighbouring runs.
// Here a stage is in bytes from the start of shared memory.

#include "formats/widening.h"

#ifndef HAS_OFFSETS
#define HAS_OFFSETS 0
#endif
#define F16_ONES 0x3c003c00u

struct __attribute__((aligned(2 * F16_RUN))) Run {
    u32 word[F16_RUN / 2];
};

// The eight elements of a block of x that meet the lane's weights, in row lane / 4 of a group.
INLINE void load_x(u32* pairs, u32 stage, u32 group, u32 block) {
    const char* row = (const char*)shared_memory() + stage + lane() / 4 * X_PITCH;
    const Run* runs = (const Run*)(row + 8 * group * X_PITCH + block * X_BLOCK_CHUNKS * 16) + lane() % 4;
    UNROLL for (int i = 0; i < 8 / F16_RUN; i++) {
        Run run = runs[4 * i];
        UNROLL for (int word = 0; word < F16_RUN / 2; word++) pairs[i * F16_RUN / 2 + word] = run.word[word];
    }
}

// Two operands of 16 elements, for each group of the warp's rows of W.
INLINE void load_w(u32 operands[W_GROUPS][8], u32 stage, u32 block) {
    u32 pairs[LANE_N][4];
    UNROLL for (int i = 0; i < W_CHUNKS_OF(1); i++) {
        u32 codes[LANE_N], chunk = block * W_CHUNKS_OF(1) + i;
        load_four_matrices(codes, shared_base() + stage + W_TILE + thread_index() * W_PITCH + chunk * 16);
        UNROLL for (int row = 0; row < LANE_N; row++) widen(codes[row], pairs[row] + 2 * i);
    }
    UNROLL for (int i = 0; i < LANE_N * 4; i++) operands[i / 8][i % 8] = pairs[i / 8 * 2 + i % 2][i % 8 / 2];
}

#ifndef HAS_SUB_BLOCKS
struct Affine {
    float step, offset;
};
#endif

// Of one of the lane's rows of W. Here the block counts among the eight whose scales share a chunk.
INLINE Affine load_affine(u32 stage, int row, u32 block) {
    const char* first = (const char*)shared_memory() + stage + W_TILE + (warp_col() + lane() / 4) * W_PITCH;
    const char* scales = first + 8 * row * W_PITCH + W_WIDTH * 16;
#ifdef HAS_SUB_BLOCKS
    Piece piece = {};
    load_piece_scales(&piece, (const ScaleCode*)scales, block);
    return affine_of(piece, 0);
#else
    return {f16_to_float(((const u16*)scales)[block]), 0.0f};
#endif
}

INLINE void add_products(float* sums, const u32* w, const u32* x) {
    mma_f16(sums, w, x);
    mma_f16(sums, w + 4, x + 2);
}

// An offset multiplies the sum of a block's x. These are the sums of a lane's two rows in a group. They lie in
// the padding of the group's rows, a block in each.
struct __attribute__((aligned(8))) XSums {
    float of[2];
};

INLINE XSums* x_sums_at(u32 stage, u32 group, u32 block) {
    return (XSums*)((char*)shared_memory() + stage + (8 * group + block) * X_PITCH + X_WIDTH * 16) + lane() % 4;
}

// The warps share out the blocks, and multiply them by ones.
INLINE void sum_x(u32 stage) {
    const u32 ones[8] = {F16_ONES, F16_ONES, F16_ONES, F16_ONES, F16_ONES, F16_ONES, F16_ONES, F16_ONES};
    const int turns = X_GROUPS * K_TILE_BLOCKS / (THREADS / WARP);
    static_assert(turns % X_GROUPS == 0 || X_GROUPS % turns == 0, "a share is whole blocks or lies in one");
    u32 first = thread_index() / WARP * turns, group = first % X_GROUPS, block = first / X_GROUPS;
    float sums[turns][4] = {};
    UNROLL for (int i = 0; i < turns; i++) {
        u32 x[4];
        load_x(x, stage, group + i % X_GROUPS, block + i / X_GROUPS);
        add_products(sums[i], ones, x);
    }
    UNROLL for (int i = 0; i < turns; i++) {
        if (lane() < 4) *x_sums_at(stage, group + i % X_GROUPS, block + i / X_GROUPS) = {{sums[i][0], sums[i][1]}};
    }
    block_sync();
}

INLINE void multiply_block(Accumulators acc, u32 stage, u32 block, u32 first_scale) {
    u32 w[W_GROUPS][8];
    Affine affines[LANE_N];
    UNROLL for (int row = 0; row < LANE_N && !SCALED; row++) affines[row] = load_affine(stage, row, first_scale + block);
    load_w(w, stage, block);
    UNROLL for (int j = 0; j < X_GROUPS; j++) {
        u32 x[4];
        load_x(x, stage, j, block);
        XSums x_sums = HAS_OFFSETS ? *x_sums_at(stage, j, block) : XSums{};
        UNROLL for (int i = 0; i < W_GROUPS; i++) {
            // Where a row has one scale, that comes last.
            float sums[4] = {};
            add_products(SCALED ? acc[i][j] : sums, w[i], x);
            UNROLL for (int e = 0; e < 4 && !SCALED; e++) {
                Affine affine = affines[2 * i + e / 2];
                acc[i][j][e] = fmaf(sums[e], affine.step, acc[i][j][e]);
                if (HAS_OFFSETS) acc[i][j][e] = fmaf(x_sums.of[e % 2], affine.offset, acc[i][j][e]);
            }
        }
    }
}

// The assembler starts all the products of an unrolled stretch as early as it can, and spills their sums
// if they are too many.
#define UNROLLED_BLOCKS (TILE_M > 32 ? 1 : 128 / TILE_M)

INLINE void multiply_k_tile(Accumulators acc, u32 stage, u32 first_block) {
    if (HAS_OFFSETS) sum_x(stage);
    u32 first_scale = K_TILE_BLOCKS == 8 ? 0 : first_block % 8;
    NO_UNROLL for (u32 block = 0; block < K_TILE_BLOCKS; block += UNROLLED_BLOCKS) {
        UNROLL for (int i = 0; i < UNROLLED_BLOCKS; i++) multiply_block(acc, stage, block + i, first_scale);
    }
}
