// Weights in int8, against activations that matmul/quantise.cu has made int8.

typedef int Sum;
#define X_PER_W 1
#define SCALED 1
#define TENSOR_TYPE i8
// What a Sum of 1 is worth, before the scales of x and of the row.
#define SUM_UNIT 1.0f

INLINE Sum dot_chunk(const Chunk* x, Chunk w, Sum sum) {
    UNROLL for (int i = 0; i < 4; i++) sum = dot4(x[0].word[i], w.word[i], sum);
    return sum;
}
