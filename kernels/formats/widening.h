// Turns integer codes into f16 exactly, with no conversion, for matmul/widened.h.
//
// The last place of 1024 in f16 is 1. So with a byte or a low nibble in its mantissa it is 1024 + q, and with
// a high nibble 1024 + 16 q. One multiply-add makes q - zero of either.

// Of the low or the high nibble of bytes 0 and 2, after the bits `flips` of each are flipped.
INLINE u32 nibbles_to_f16(u32 bytes, bool is_first_high, bool is_second_high, u32 flips, u32 zero) {
    auto pair = [=](u32 low, u32 high) { return (is_first_high ? high : low) | (is_second_high ? high : low) << 16; };
    u32 biased = mask_and_flip(bytes, pair(0x0f, 0xf0), pair(0x6400 | flips, 0x6400 | flips << 4));
    // Times 1 less 1024 + zero, or times 1/16 less 64 + zero.
    return fma_f16_pairs(biased, pair(0x3c00, 0x2c00), pair(0xe400 | zero, 0xd400 | zero << 4));
}

// Four pairs: the low nibbles of the word's bytes, and then the high ones.
INLINE void widen_low_then_high(u32 word, u32* pairs, u32 zero) {
    UNROLL for (int i = 0; i < 2; i++) {
        u32 bytes = permute_bytes(word, 0, i ? 0x3322 : 0x1100);
        pairs[i] = nibbles_to_f16(bytes, false, false, 0, zero);
        pairs[i + 2] = nibbles_to_f16(bytes, true, true, 0, zero);
    }
}

// Four pairs, each of both nibbles of a byte. With its highest bit flipped, a signed nibble is 8 too great.
INLINE void widen_signed_nibbles(u32 word, u32* pairs) {
    UNROLL for (int i = 0; i < 4; i++) pairs[i] = nibbles_to_f16(permute_bytes(word, 0, 0x1111 * i), false, true, 8, 8);
}

// Two pairs. In the same way a signed byte becomes 1024 + 128 too great.
INLINE void widen_signed_bytes(u32 word, u32* pairs) {
    UNROLL for (int i = 0; i < 2; i++) {
        pairs[i] = fma_f16_pairs(permute_bytes(word ^ 0x80808080u, 0x64, i ? 0x4342 : 0x4140), 0x3c003c00u, 0xe480e480u);
    }
}
