// Blocks of 32 integer weights, against activations that matmul/quantise_blocks.cu has made int8.
// A format gives scale_to_float() and, if its codes are nibbles, how each half of them unpacks.

#define X_RUN 32
#define X_ELEMENT(position) (position)
// GEMM takes these formats as int8, a block at a time.
#define BLOCK_SCALED

#include "formats/pieces.h"

// In a GEMM, a row of f16 scales is padded to whole chunks.
INLINE u32 scale_pitch(u32 w_chunks) { return (w_chunks / CHUNKS_PER_SCALE + 7) / 8 * 8; }

#if X_PER_W == 1
INLINE int dot_chunk(const Chunk* x, Chunk w, int sum) {
    UNROLL for (int i = 0; i < 4; i++) sum = dot4(x[0].word[i], w.word[i], sum);
    return sum;
}
#else
INLINE int dot_chunk(const Chunk* x, Chunk w, int sum) {
    UNROLL for (int i = 0; i < 4; i++) {
        sum = dot4(x[0].word[i], even_weights(w.word[i]), sum);
        sum = dot4(x[1].word[i], odd_weights(w.word[i]), sum);
    }
    return sum;
}
#endif

INLINE Sum dot_piece(const Acts* x, Piece w, Sum sum, SHARED const float* levels) {
    return fmaf((float)dot_chunk(x->chunk, w.codes, 0), x->scale[0] * scale_to_float(w.scale), sum);
}
