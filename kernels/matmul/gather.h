// Where a GEMM that has GATHER finds x: its rows are the patches of a convolution, and are never
// stored. Channels are whole chunks, so each chunk of a patch is one of a pixel, or else zeros.

#ifdef GATHER

#include "conv2d/window.h"

// Pixels are `pixel_chunks` apart, and have `channel_chunks` of channels.
#define GATHER_PARAMETERS , WINDOW_PARAMETERS, u32 channel_chunks, u32 pixel_chunks
#define IMAGES_OF_PARAMETERS {x, WINDOW_OF_PARAMETERS, channel_chunks, pixel_chunks}

struct Images {
    const Chunk* x;
    Window window;
    u32 channel_chunks, pixel_chunks;
};

// One thread's rows, and its chunk of the next K tile.
struct Gather {
    Images images;
    Corner corners[X_COPIES];
    u32 chunk, channel_chunk, down, across;
    bool is_tap;
};

INLINE void go_to_chunk(Gather* gather, u32 chunk) {
    const Window* window = &gather->images.window;
    u32 tap = chunk / gather->images.channel_chunks;
    gather->chunk = chunk;
    gather->channel_chunk = chunk % gather->images.channel_chunks;
    gather->down = tap / window->x.kernel_size * window->y.dilation;
    gather->across = tap % window->x.kernel_size * window->x.dilation;
    gather->is_tap = tap < window->y.kernel_size * window->x.kernel_size;
}

INLINE Gather start_gather(const Images* images, u32 row, u32 chunk) {
    Gather gather = {*images};
    UNROLL for (int i = 0; i < X_COPIES; i++) gather.corners[i] = corner_of(&images->window, row + i * (THREADS / X_WIDTH));
    go_to_chunk(&gather, chunk);
    return gather;
}

// `valid` says whether the chunk lies within the matrix of patches.
INLINE void copy_x(const Gather* from, int i, u32 to, const Chunk*, bool valid) {
    const Images* images = &from->images;
    u64 pixel = pixel_under(&images->window, from->corners[i], from->down, from->across);
    start_copy(to, images->x + pixel * images->pixel_chunks + from->channel_chunk,
               valid && from->is_tap && is_inside(&images->window, from->corners[i], from->down, from->across));
}

INLINE void gather_next_k_tile(Gather* gather) { go_to_chunk(gather, gather->chunk + X_WIDTH); }

#else

#define GATHER_PARAMETERS
#define IMAGES_OF_PARAMETERS {}
struct Images {};
struct Gather {};
INLINE Gather start_gather(const Images*, u32, u32) { return {}; }
INLINE void copy_x(const Gather*, int, u32 to, const Chunk* from, bool valid) { start_copy(to, from, valid); }
INLINE void gather_next_k_tile(Gather*) {}

#endif
