// Weights in int2, unpacked in registers, against activations that matmul/quantise.cu has made int8.
//
// At the top of its byte a code is an int8 of 64 times its value. x is stored to match: of every 64
// elements, a chunk for each of the four places in a byte.

typedef int Sum;
#define X_PER_W 4
#define SCALED 1
#define SUM_UNIT 0.015625f

INLINE Sum dot_chunk(const Chunk* x, Chunk w, Sum sum) {
    UNROLL for (int i = 0; i < 16; i++) {
        sum = dot4(x[i % 4].word[i / 4], w.word[i / 4] << (6 - i % 4 * 2) & 0xc0c0c0c0u, sum);
    }
    return sum;
}
