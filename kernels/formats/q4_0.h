// Weights in q4_0: nibbles less 8, with an f16 scale for every 32.
//
// At the top of its byte, and with its highest bit flipped, a nibble is an int8 of 16 times its
// value. The even nibbles are a block's first 16 elements, so x needs no other order.

#define X_PER_W 2
#define CHUNKS_PER_SCALE 1
#define SUM_UNIT 0.0625f
typedef u16 ScaleCode;
#define scale_to_float(code) f16_to_float((u16)(code))

INLINE u32 even_weights(u32 word) { return (word ^ 0x88888888u) << 4 & 0xf0f0f0f0u; }
INLINE u32 odd_weights(u32 word) { return (word ^ 0x88888888u) & 0xf0f0f0f0u; }

// For matmul/widened.h.
#define F16_RUN 4
#define widen(word, pairs) widen_low_then_high(word, pairs, 8)

#include "formats/integer_blocks.h"
