// y[m, n] = x[m, k] W[n, k]^T + bias[n], for each pair of a batch.
//
// A task is a TILE_M x TILE_N tile of y and one of `splits` shares of K. The `blocks` blocks take
// the `tasks` in turn, and load one's first K tiles while they store the outputs of the one before.
// A warp takes WARP_M x WARP_N of a tile, in registers. K goes by in tiles of X_WIDTH chunks a row of x,
// through a ring of STAGES buffers in shared memory. Each K tile is a few steps, and the operands of
// the next step are loaded while this one is multiplied. Weights stay in their stored width until
// they are in registers, unless matmul/decode.h widens them to int8.
// Rows of W are `w_chunks` long, and all rows are padded with zeros.
//
// The header of the ENGINE gives the step. Whatever it is, a lane ends with the accumulators of rows
// lane_row() + 8i and of buffer rows 2 lane_col() + 8(j / 2) + j % 2 of the weights.

#define VECTOR 0
#define WMMA 1
#define MMA_SYNC 2

#define THREADS (TILE_M / WARP_M * (TILE_N / WARP_N) * WARP)
#define LANE_M (WARP_M / 8)
#define LANE_N (WARP_N / 4)
#define W_WIDTH (X_WIDTH / X_PER_W)
// X_PER_W and W_WIDTH, for the weights as a buffer holds them.
#ifdef HAS_SUB_BLOCKS
#define X_PER_STAGED 1
#else
#define X_PER_STAGED X_PER_W
#endif
#define STAGED_WIDTH (X_WIDTH / X_PER_STAGED)
#define X_TILE_BYTES (TILE_M * X_WIDTH * 16)
#define CODE_TILES_BYTES (X_TILE_BYTES + TILE_N * STAGED_WIDTH * 16)
#define STAGE_BYTES (CODE_TILES_BYTES + SCALE_TILE_BYTES)
// The chunks of a K tile that one thread copies.
#define X_COPIES ((TILE_M * X_WIDTH + THREADS - 1) / THREADS)
#define W_COPIES (TILE_N * W_WIDTH / THREADS)

INLINE u32 warp_row() { return thread_index() / WARP % (TILE_M / WARP_M) * WARP_M; }
INLINE u32 warp_col() { return thread_index() / WARP / (TILE_M / WARP_M) * WARP_N; }

// The buffer row of a row of weights. Each 32 are dealt so that a lane's accumulators are those of eight
// neighbouring columns, which it can store as whole chunks with no exchange.
INLINE u32 dealt(u32 row) { return (row & ~30u) | (row & 6) << 2 | (row & 24) >> 2; }

INLINE char* in_shared(u32 address) { return (char*)shared_memory() + (address - shared_base()); }

#include "matmul/gather.h"
#include "matmul/output.h"
#include "matmul/scales.h"
#include "matmul/tasks.h"
#if ENGINE == MMA_SYNC
#include "matmul/mma.h"
#elif ENGINE == WMMA
#include "matmul/wmma.h"
#else
#include "matmul/vector.h"
#endif
#include "matmul/decode.h"

// One thread's view of what is still to be copied.
struct Source {
    const Chunk* x;
    const Chunk* w;
    u32 w_chunks;
    // Counted from this thread's first row and chunk, so they may be negative.
    int x_rows_left, w_rows_left, x_chunks_left, w_chunks_left;
    ScaleSource scales;
    Gather gather;
    Decoder decoder;
};

// Starts share `part` of `parts` of the next K tile's copies; the last share moves on to the next.
INLINE void copy_k_tile(Source* from, u32 stage, int part, int parts) {
    UNROLL for (int i = part; i < X_COPIES; i += parts) {
        int down = i * (THREADS / X_WIDTH);
        u32 row = thread_index() / X_WIDTH + down;
        if (TILE_M * X_WIDTH < THREADS && row >= TILE_M) break;
        copy_x(&from->gather, i, stage + tile_offset(row, thread_index() % X_WIDTH, TILE_M, X_WIDTH),
               from->x + (u64)down * X_PER_W * from->w_chunks,
               down < from->x_rows_left && from->x_chunks_left > 0);
    }
    UNROLL for (int i = part; i < W_COPIES; i += parts) {
        int down = i * (THREADS / W_WIDTH);
        u32 row = dealt(thread_index() / W_WIDTH) + dealt(down);
        copy_w(&from->decoder, i, stage, row, from->w + (u64)down * from->w_chunks, down < from->w_rows_left,
               from->w_chunks_left);
    }
    if (part == parts - 1) {
        copy_scales(&from->scales, stage + CODE_TILES_BYTES);
        end_copy_group();
        gather_next_k_tile(&from->gather);
        from->x += X_WIDTH;
        from->w += W_WIDTH;
        from->x_chunks_left -= X_WIDTH;
        from->w_chunks_left -= W_WIDTH;
    }
}

INLINE u32 task_chunks(Task task, u32 w_chunks, u32 k_tiles) {
    return smaller(k_tiles * W_WIDTH, w_chunks - task.split * k_tiles * W_WIDTH);
}

// Starts the copies of a task's first K tiles, into all buffers of the ring but the last.
INLINE Source start_task(Task task, const Chunk* x, const Chunk* w, const u32* w_tails,
                         const float* x_scales, const float* w_scales, u32 m, u32 n, u32 w_chunks,
                         u32 k_tiles, const Images* images) {
    u32 first_chunk = task.split * k_tiles * W_WIDTH, chunks = task_chunks(task, w_chunks, k_tiles);
    u32 x_row = task.first_row + thread_index() / X_WIDTH, x_chunk = thread_index() % X_WIDTH;
    u32 w_row = task.first_col + thread_index() / W_WIDTH, w_chunk = thread_index() % W_WIDTH;
    Source source = {
        x + (((u64)task.pair * m + x_row) * w_chunks + first_chunk) * X_PER_W + x_chunk,
        w + ((u64)task.pair * n + w_row) * w_chunks + first_chunk + w_chunk,
        w_chunks,
        (int)(m - x_row),
        (int)(n - w_row),
        (int)(chunks * X_PER_W - x_chunk),
        (int)(chunks - w_chunk),
        scale_source(x_scales, w_scales, task.pair, task.first_row, task.first_col, first_chunk, m, n, w_chunks),
        start_gather(images, x_row, first_chunk + x_chunk),
        start_decoder(w, w_scales, w_tails),
    };
    UNROLL for (int i = 0; i < W_COPIES; i++) {
        int down = i * (THREADS / W_WIDTH);
        fetch_w(&source.decoder, i, source.w + (u64)down * w_chunks,
                down < source.w_rows_left && source.w_chunks_left > 0);
    }
    UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
        copy_k_tile(&source, shared_base() + stage * STAGE_BYTES, 0, 1);
    }
    return source;
}

INLINE void load_step(Fragments* into, const Source* source, u32 stage, u32 step) {
    load_fragments(into, stage, stage + X_TILE_BYTES, step);
    UNROLL for (int block = 0; block < STEP_BLOCKS; block++) {
        load_scales(&into->scales[block], &source->scales, stage + CODE_TILES_BYTES,
                    step * X_WIDTH / STEPS + block, lane_row(), lane_col());
    }
}

INLINE void multiply_k_tiles(Accumulators* acc, Source* source, u32 chunks) {
    u32 first = shared_base(), last = first + (STAGES - 1) * STAGE_BYTES;
    u32 reading = first, writing = last;
    Fragments fragments[2];
    WAIT_FOR_COPIES(STAGES - 2);
    block_sync();
    load_step(&fragments[0], source, reading, 0);

    NO_UNROLL for (int left = chunks; left > 0; left -= W_WIDTH) {
        UNROLL for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                // One barrier says both that the next K tile has landed and that this one is read.
                WAIT_FOR_COPIES(STAGES - 2);
                block_sync();
                writing = reading;
                reading = reading == last ? first : reading + STAGE_BYTES;
                read_next_k_tile(&source->scales);
            }
            load_step(&fragments[(step + 1) % 2], source, reading, (step + 1) % STEPS);
            if (step < STEPS - 1) copy_k_tile(source, writing, step, STEPS - 1);
            multiply(acc, &fragments[step % 2]);
        }
    }
    // The ring is free once the zeros that were copied past the end of K have landed too.
    WAIT_FOR_COPIES(0);
    block_sync();
}

INLINE void store_task(const Accumulators* acc, Task task, OUTPUT_PARAMETERS) {
    UNROLL for (int group = 0; group < LANE_N / 8; group++) {
        u32 col = task.first_col + warp_col() + 32 * group + 8 * lane_col();
        if (col >= y_chunks * ACTS_PER_CHUNK) break;
        Columns columns = load_columns(w_scales, bias, has_bias, task.pair, col, n, y_chunks);
        UNROLL for (int i = 0; i < LANE_M; i++) {
            u32 row = task.first_row + warp_row() + lane_row() + 8 * i;
            if (row >= m) break;
            row += task.pair * m;
            float eight[8];
            UNROLL for (int j = 0; j < 8; j++) eight[j] = (float)lane_sum(acc, i, 8 * group + j);
            if (splits == 1) {
                store_outputs(eight, &columns, x_scales, y, row, col, y_chunks);
            } else {
                store_partials(eight, partials + partial_index(task.split, row, col, batch * m, y_chunks));
            }
        }
    }
}

KERNEL(THREADS, MIN_BLOCKS)(const Chunk* x, const Chunk* w, const u32* w_tails, OUTPUT_PARAMETERS,
                            u32 w_chunks, u32 k_tiles, u32 band, u32 tasks, u32 blocks GATHER_PARAMETERS) {
    Images images = IMAGES_OF_PARAMETERS;
    Task task = task_of(block_index(), m, n, splits, band);
    Source source = start_task(task, x, w, w_tails, x_scales, w_scales, m, n, w_chunks, k_tiles, &images);
    NO_UNROLL for (u32 next = block_index() + blocks;; next += blocks) {
        Accumulators acc = {};
        multiply_k_tiles(&acc, &source, task_chunks(task, w_chunks, k_tiles));
        settle(&acc);
        // The next task's first K tiles arrive while this one's outputs leave.
        Task done = task;
        if (next < tasks) {
            task = task_of(next, m, n, splits, band);
            source = start_task(task, x, w, w_tails, x_scales, w_scales, m, n, w_chunks, k_tiles, &images);
        }
        store_task(&acc, done, x_scales, w_scales, bias, y, partials, m, n, batch, y_chunks,
                   has_bias, splits);
        if (next >= tasks) return;
    }
}
