// Weights in q8_0: int8, with an f16 scale for every 32.

#define X_PER_W 1
#define CHUNKS_PER_SCALE 2
#define SUM_UNIT 1.0f
typedef u16 ScaleCode;
#define scale_to_float(code) f16_to_float((u16)(code))

// For matmul/widened.h.
#define F16_RUN 4
#define widen(word, pairs) widen_signed_bytes(word, pairs)

#include "formats/integer_blocks.h"
