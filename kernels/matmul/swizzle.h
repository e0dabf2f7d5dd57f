// Where a tile's chunks lie in shared memory. Eight rows' copies of one chunk fall in eight
// different groups of banks, without padding, because the chunk's index is XORed with the row's.

// In bytes, in a tile of `rows` rows of `width` chunks.
INLINE u32 tile_offset(u32 row, u32 chunk, u32 rows, u32 width) {
    u32 twist = width >= 8 ? row % 8 : row / (8 / width) % width;
    return (row * width + (chunk ^ twist)) * 16;
}
