// How a GEMM is cut into tasks: each TILE_M x TILE_N tile of y has one for each of `splits` shares of K.

struct Task {
    u32 pair, split, first_row, first_col;
};

// Tiles are walked in bands of `band` tile rows, so that those running together share their
// operands through L2.
INLINE Task task_of(u32 index, u32 m, u32 n, u32 splits, u32 band) {
    u32 tiles_m = (m + TILE_M - 1) / TILE_M, tiles_n = (n + TILE_N - 1) / TILE_N;
    u32 tile = index % (tiles_m * tiles_n), share = index / (tiles_m * tiles_n);
    u32 band_start = tile / (band * tiles_n) * band, in_band = tile % (band * tiles_n);
    u32 band_rows = smaller(band, tiles_m - band_start);
    return {share / splits, share % splits, (band_start + in_band % band_rows) * TILE_M,
            in_band / band_rows * TILE_N};
}
