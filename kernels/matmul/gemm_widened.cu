// y[m, n] = x[m, k] W[n, k]^T + bias[n], for each pair of a batch, with integer weights and x in f16, on
// the f16 tensor cores from Ampere on. x is not quantised.
//
// A block takes one task of matmul/tasks.h. A warp takes all TILE_M rows of x and 32 rows of W, so
// each weight is decoded once. K goes by in tiles of X_WIDTH chunks a row of x, which asynchronous
// copies bring into a ring of STAGES buffers. A block moves its rows of x and of W once, in their
// stored width. Rows of W are `w_chunks` long, those of x `x_chunks`, and all are padded with zeros.
//
// Weights are the operand of 16 rows. So acc[i][j][e] is of row 8j + 2 (lane % 4) + e % 2 of x, and of
// buffer row 16i + 8 (e / 2) + lane / 4 of the warp's W. matmul/widened.h multiplies a K tile.

#define THREADS TILE_N
#define X_GROUPS (TILE_M / 8)
#define W_GROUPS 2
#define LANE_N 4

// Blocks have 32 elements, whatever the format.
#define X_BLOCK_CHUNKS 4
#define K_TILE_BLOCKS (X_WIDTH / X_BLOCK_CHUNKS)
#define W_CHUNKS_OF(blocks) ((blocks) * 2 / X_PER_W)
#define W_WIDTH W_CHUNKS_OF(K_TILE_BLOCKS)

// In bytes. With these pitches, the rows that the lanes read at once fall in different banks. The last
// chunk of a row of W has any scales of eight blocks, among them all that the K tile needs.
#define X_PITCH ((X_WIDTH + F16_RUN / 2) * 16)
#define W_PITCH ((W_WIDTH + 1) * 16)
#define W_TILE (TILE_M * X_PITCH)
#define STAGE_BYTES (W_TILE + TILE_N * W_PITCH)

static_assert(WARP_M == TILE_M && WARP_N == WARP, "a thread for each row of W");
static_assert(K_TILE_BLOCKS == 4 || K_TILE_BLOCKS == 8, "half or all of a chunk of scales");

typedef float Accumulators[W_GROUPS][X_GROUPS][4];

INLINE u32 lane() { return thread_index() % WARP; }
INLINE u32 warp_col() { return thread_index() / WARP * WARP_N; }

// The row of W that a buffer row holds. Each 32 are dealt so that a lane's columns of y are neighbours.
INLINE u32 dealt(u32 row) { return (row & ~31u) | (row & 7) << 2 | (row & 24) >> 3; }

#include "matmul/output.h"
#include "matmul/tasks.h"
#include "matmul/widened.h"

// One thread's view of what is still to be copied of a matrix: its next chunk, and what is left from there.
struct Source {
    const Chunk* next;
    u32 pitch;
    int rows_left, chunks_left;
};

struct Sources {
    Source x, w, scales;
};

// The matrix has `rows` rows for each pair, and its chunks from `end` on count as zeros.
INLINE Source source_at(const void* matrix, u32 pair, u32 rows, u32 pitch, u32 row, u32 chunk, u32 end) {
    return {(const Chunk*)matrix + ((u64)pair * rows + row) * pitch + chunk, pitch, (int)(rows - row),
            (int)(smaller(end, pitch) - chunk)};
}

// Starts this thread's copies to a tile of `rows` rows of `width` chunks, and moves on by `chunks`.
INLINE void copy_tile(Source* from, u32 tile, u32 pitch, int rows, int width, bool is_dealt, int chunks) {
    u32 to = tile + thread_index() / width * pitch + thread_index() % width * 16;
    int rows_left = from->chunks_left > 0 ? from->rows_left : 0;
    UNROLL for (int row = 0; row < rows; row += THREADS / width) {
        int down = is_dealt ? dealt(row) : row;
        start_copy(to + row * pitch, from->next + (u64)down * from->pitch, down < rows_left);
    }
    from->next += chunks;
    from->chunks_left -= chunks;
}

// Starts the copies of the K tile that begins with this block.
INLINE void copy_k_tile(Sources* from, u32 stage, u32 block) {
    copy_tile(&from->w, stage + W_TILE, W_PITCH, TILE_N, W_WIDTH, true, W_WIDTH);
    copy_tile(&from->x, stage, X_PITCH, TILE_M, X_WIDTH, false, X_WIDTH);
    int onward = K_TILE_BLOCKS == 8 || block % 8;
    if (!SCALED) copy_tile(&from->scales, stage + W_TILE + W_WIDTH * 16, W_PITCH, TILE_N, 1, true, onward);
    end_copy_group();
}

// A lane has four columns of two rows, and the lane four away has the next four. They trade, and store a row each.
INLINE void store_task(const Accumulators acc, Task task, OUTPUT_PARAMETERS) {
    u32 col = task.first_col + warp_col() + lane() / 8 * 8, is_second = lane() / 4 % 2;
    bool is_col = col < y_chunks * ACTS_PER_CHUNK;
    Columns columns = load_columns(w_scales, bias, has_bias && is_col, task.pair, col, n, y_chunks);
    UNROLL for (int j = 0; j < X_GROUPS; j++) {
        float eight[8];
        UNROLL for (int own = 0; own < LANE_N; own++) {
            float first = acc[own / 2][j][own % 2 * 2], second = acc[own / 2][j][own % 2 * 2 + 1];
            float traded = shuffle_xor(is_second ? first : second, 4);
            eight[own] = is_second ? traded : first;
            eight[own + LANE_N] = is_second ? second : traded;
        }
        u32 row = task.first_row + 8 * j + lane() % 4 * 2 + is_second;
        if (!is_col || row >= m) continue;
        row += task.pair * m;
        if (splits == 1) {
            store_outputs(eight, &columns, x_scales, y, row, col, y_chunks);
        } else {
            store_partials(eight, partials + partial_index(task.split, row, col, batch * m, y_chunks));
        }
    }
}

KERNEL(THREADS, MIN_BLOCKS)(const Chunk* x, const Chunk* w, const u32* w_tails, OUTPUT_PARAMETERS,
                            u32 w_chunks, u32 k_tiles, u32 band, u32 x_chunks) {
    Task task = task_of(block_index(), m, n, splits, band);
    u32 own = thread_index(), blocks = w_chunks * X_PER_W / 2;
    u32 first = task.split * k_tiles * K_TILE_BLOCKS, end = smaller(first + k_tiles * K_TILE_BLOCKS, blocks);
    Sources sources = {
        source_at(x, task.pair, m, x_chunks, task.first_row + own / X_WIDTH, first * X_BLOCK_CHUNKS + own % X_WIDTH,
                  end * X_BLOCK_CHUNKS),
        source_at(w, task.pair, n, w_chunks, task.first_col + dealt(own / W_WIDTH), W_CHUNKS_OF(first) + own % W_WIDTH,
                  W_CHUNKS_OF(end)),
        source_at(w_scales, task.pair, n, (blocks + 7) / 8, task.first_col + dealt(own), first / 8, (end + 7) / 8),
    };
    UNROLL for (int stage = 0; stage < STAGES - 1; stage++) {
        copy_k_tile(&sources, shared_base() + stage * STAGE_BYTES, first + stage * K_TILE_BLOCKS);
    }

    Accumulators acc = {};
    u32 last = (STAGES - 1) * STAGE_BYTES, reading = 0, writing = last;
    NO_UNROLL for (u32 block = first; block < end; block += K_TILE_BLOCKS) {
        // One barrier says both that this K tile has landed and that the one before is read.
        WAIT_FOR_COPIES(STAGES - 2);
        block_sync();
        copy_k_tile(&sources, shared_base() + writing, block + (STAGES - 1) * K_TILE_BLOCKS);
        multiply_k_tile(acc, reading, block);
        writing = reading;
        reading = reading == last ? 0 : reading + STAGE_BYTES;
    }
    // The zeros that are copied past the end of K must land while the buffers are still this block's.
    WAIT_FOR_COPIES(0);
    store_task(acc, task, x_scales, w_scales, bias, y, partials, m, n, batch, y_chunks, has_bias, splits);
}
