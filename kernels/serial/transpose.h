// Four rounds of dealing even and odd elements apart transpose 16 x 16.
INLINE void transpose(float16* rows) {
    UNROLL for (int round = 0; round < 4; round++) {
        float16 dealt[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            dealt[i] = (float16)(rows[2 * i].even, rows[2 * i + 1].even);
            dealt[i + LANES / 2] = (float16)(rows[2 * i].odd, rows[2 * i + 1].odd);
        }
        UNROLL for (int i = 0; i < LANES; i++) rows[i] = dealt[i];
    }
}
