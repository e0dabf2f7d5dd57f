// Applies each primitive of the prelude to the host's data, with one warp. The host knows from
// the PTX manual what must come back. Result r of a lane goes to out[r * WARP + lane].
//
// `in` has six tables of 32 chunks: arbitrary bits; floats; and small whole numbers in f16, in
// bf16, in int8 and in tf32. To a matrix product, a table is 16 rows of 32 bytes.

#define BITS 0
#define FLOATS 1
#define F16S 2
#define BF16S 3
#define I8S 4
#define TF32S 5
#define TABLE_BYTES (WARP * 16)

#define PUT(result, value) out[(result) * WARP + lane] = (value)

// The product of a table's 16 rows with its last 8, with operands placed as the prelude says.
#define TEST_MMA(result, table, mma, Type)                                                    \
    {                                                                                         \
        const u32* words = (const u32*)(in + table * WARP) + lane / 4 * 8 + lane % 4;         \
        u32 a[4] = {words[0], words[64], words[4], words[68]}, b[2] = {words[64], words[68]}; \
        Type acc[4] = {1, 1, 1, 1};                                                          \
        mma(acc, a, b);                                                                      \
        UNROLL for (int i = 0; i < 4; i++) PUT(result + i, (u32)(int)acc[i]);                \
    }

// The product of the 16 x 16 matrices at two places in shared memory, row after row.
#define TEST_WMMA(result, a_at, b_at, type, Type)                                        \
    {                                                                                    \
        u32 a[8], b[8];                                                                  \
        Type acc[8] = {};                                                               \
        wmma_load_a_##type(a, shared_base() + a_at);                                     \
        wmma_load_b_##type(b, shared_base() + b_at);                                     \
        wmma_##type(acc, a, b);                                                         \
        warp_sync();                                                                     \
        wmma_store_##type(shared_base() + 6 * TABLE_BYTES, acc);                        \
        warp_sync();                                                                     \
        const Type* stored = (const Type*)(shared_memory() + 6 * WARP);                  \
        UNROLL for (int i = 0; i < 8; i++) PUT(result + i, (u32)(int)stored[i * WARP + lane]); \
    }

KERNEL(WARP, 1)(const Chunk* in, u32* out) {
    u32 lane = thread_index();
    Chunk bits = load_once(in + lane), floats = load_reused(in + FLOATS * WARP + lane);
    float first = from_bits(floats.word[0]), second = from_bits(floats.word[1]);

    store_chunk((Chunk*)out + lane, load_past_l1(in + lane));
    PUT(4, to_bits(shuffle_xor(first, 5)));
    PUT(5, (u32)dot4(bits.word[0], bits.word[1], 7));
    PUT(6, f16_pair(first, second));
    PUT(7, bf16_pair(first, second));
    PUT(8, to_bits(f16_to_float((u16)(bits.word[2] & 0xfbffu))));
    PUT(9, (u32)round_to_even(from_bits(floats.word[2])));
    PUT(10, to_bits(fast_exp2(from_bits(floats.word[3]))));
    PUT(48, permute_bytes(bits.word[0], bits.word[1], bits.word[2]));

    // The first five tables, then a sixth that has zeros copied over its odd chunks.
    shared_memory()[5 * WARP + lane] = floats;
    block_sync();
    UNROLL for (int table = 0; table < 6; table++) {
        u32 to = shared_base() + table * TABLE_BYTES + lane * 16;
        start_copy(to, in + table % 5 * WARP + lane, table < 5 || lane % 2 == 0);
    }
    end_copy_group();
    WAIT_FOR_COPIES(0);
    block_sync();
    PUT(11, load_shared(shared_base() + 5 * TABLE_BYTES + (WARP - 1 - lane) * 16).word[3]);

#if LEVEL >= 70
    TEST_WMMA(12, F16S * TABLE_BYTES, BF16S * TABLE_BYTES, f16, float)
#endif
#if LEVEL >= 72
    TEST_WMMA(20, I8S * TABLE_BYTES, I8S * TABLE_BYTES + 256, i8, int)
#endif
#if LEVEL >= 80
    u32 matrices[4];
    load_four_matrices(matrices, shared_base() + (WARP - 1 - lane) * 16);
    UNROLL for (int i = 0; i < 4; i++) PUT(28 + i, matrices[i]);
    load_four_transposed(matrices, shared_base() + (WARP - 1 - lane) * 16);
    UNROLL for (int i = 0; i < 4; i++) PUT(49 + i, matrices[i]);
    Chunk whole = load_once(in + F16S * WARP + lane);
    PUT(53, fma_f16_pairs(whole.word[0], whole.word[1], whole.word[2]));
    PUT(54, mask_and_flip(bits.word[0], bits.word[1], bits.word[2]));
    TEST_MMA(32, F16S, mma_f16, float)
    TEST_MMA(36, BF16S, mma_bf16, float)
    TEST_MMA(40, I8S, mma_i8, int)
    TEST_MMA(44, TF32S, mma_tf32, float)
#endif
}
