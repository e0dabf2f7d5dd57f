// Weights in int4, unpacked in registers, against activations that matmul/quantise.cu has made int8.
//
// A nibble moved to the top of its byte is an int8 of 16 times its value, sign and all, so eight
// weights unpack in three instructions. That parts the even elements from the odd, and x is
// stored to match: of every 32 elements, a chunk of the even and then a chunk of the odd.

typedef int Sum;
#define X_PER_W 2
#define SCALED 1
#define TENSOR_TYPE i8
#define SUM_UNIT 0.0625f

INLINE u32 even_weights(u32 word) { return word << 4 & 0xf0f0f0f0u; }
INLINE u32 odd_weights(u32 word) { return word & 0xf0f0f0f0u; }

INLINE Sum dot_chunk(const Chunk* x, Chunk w, Sum sum) {
    UNROLL for (int i = 0; i < 4; i++) {
        sum = dot4(x[0].word[i], even_weights(w.word[i]), sum);
        sum = dot4(x[1].word[i], odd_weights(w.word[i]), sum);
    }
    return sum;
}

// For matmul/widened.h.
#define F16_RUN 8
#define widen(word, pairs) widen_signed_nibbles(word, pairs)
