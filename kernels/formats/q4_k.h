// Weights in q4_k: unsigned nibbles, with a 6-bit scale and min for every 32.

#define CODE_BITS 4
#define X_RUN 32
#define SCALE_BITS 6
#define CODES UNSIGNED

// For matmul/widened.h.
#define F16_RUN 8
#define widen(word, pairs) widen_low_then_high(word, pairs, 0)

#include "formats/quants.h"
