// Takes the place of kernels/cuda/prelude.h: the same primitives, in C++ for the host.
//
// Global memory is read and written here, in code that ASan watches.

#include "runtime.h"

struct __attribute__((aligned(16))) Chunk {
    u32 word[4];
};

#define INLINE static inline
#define CONSTANT static const
#define UNROLL
#define NO_UNROLL
#define KERNEL(threads, blocks) static constexpr u32 MOST_THREADS = (threads); static void ENTRY

#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf
#define fminf __builtin_fminf
#define fabsf __builtin_fabsf
#define rsqrtf(value) (1.0f / __builtin_sqrtf(value))

INLINE u32 thread_index() { return stand_in::here.thread; }
INLINE u32 block_index() { return stand_in::here.block; }
INLINE u32 block_threads() { return stand_in::here.block_threads; }
INLINE void block_sync() { stand_in::barrier(); }
INLINE void warp_sync() { stand_in::with_warp(stand_in::warp_barrier, {}); }
INLINE Chunk* shared_memory() { return (Chunk*)stand_in::here.shared; }

INLINE float from_bits(u32 bits) { return __builtin_bit_cast(float, bits); }
INLINE u32 to_bits(float value) { return __builtin_bit_cast(u32, value); }
INLINE int round_to_even(float value) { return (int)__builtin_rintf(value); }

INLINE float fast_exp2(float power) { return power < -126.0f ? 0.0f : __builtin_exp2f(power); }

INLINE float shuffle_xor(float value, u32 mask) {
    u32 own = to_bits(value), other;
    stand_in::with_warp(stand_in::shuffle_xor, {&other, &own, nullptr, mask});
    return from_bits(other);
}

// Global memory.

INLINE Chunk* aligned_chunk(const Chunk* at) {
    if ((u64)at % sizeof(Chunk)) stand_in::fault("a misaligned access to global memory");
    return (Chunk*)at;
}

INLINE Chunk load_reused(const Chunk* from) { return *aligned_chunk(from); }
INLINE Chunk load_once(const Chunk* from) { return *aligned_chunk(from); }
INLINE Chunk load_past_l1(const Chunk* from) { return *aligned_chunk(from); }
INLINE void store_chunk(Chunk* to, Chunk chunk) { *aligned_chunk(to) = chunk; }

// Shared memory.

INLINE u32 shared_base() { return stand_in::SHARED_BASE; }
INLINE Chunk load_shared(u32 from) { return *(const Chunk*)stand_in::shared_at(from, 16, 16); }

INLINE void start_copy(u32 to, const Chunk* from, bool valid) {
    Chunk chunk = {};
    if (valid) chunk = load_once(from);
#if LEVEL >= 80
    stand_in::start_copy(to, chunk.word);
#else
    *(Chunk*)stand_in::shared_at(to, 16, 16) = chunk;
#endif
}

INLINE void end_copy_group() { stand_in::end_copy_group(); }
#define WAIT_FOR_COPIES(pending) stand_in::wait_for_copies(pending)

// Number formats.

INLINE float f16_to_float(u16 code) { return __builtin_bit_cast(_Float16, code); }

INLINE u32 f16_code(float value) { return __builtin_bit_cast(u16, (_Float16)value); }
INLINE u32 f16_pair(float low, float high) { return f16_code(low) | f16_code(high) << 16; }

INLINE u32 bf16_code(float value) {
    u32 kept = to_bits(value) >> 16, dropped = to_bits(value) & 0xffff;
    return value != value ? 0x7fff : kept + (dropped > 0x8000 || (dropped == 0x8000 && kept % 2));
}
INLINE u32 bf16_pair(float low, float high) { return bf16_code(low) | bf16_code(high) << 16; }

#if LEVEL >= 80
// A double holds the product, and the sum too unless its terms are far apart.
INLINE u32 fma_f16_pairs(u32 a, u32 b, u32 c) {
    auto half = [=](int shift) {
        double exact = (double)f16_to_float(a >> shift) * f16_to_float(b >> shift) + f16_to_float(c >> shift);
        return (u32)__builtin_bit_cast(u16, (_Float16)exact) << shift;
    };
    return half(0) | half(16);
}

INLINE u32 mask_and_flip(u32 word, u32 mask, u32 flips) { return (word & mask) ^ flips; }
#endif

INLINE u32 permute_bytes(u32 low, u32 high, u32 choices) {
    auto chosen = [=](int at) {
        u32 choice = choices >> 4 * at;
        signed char byte = ((u64)high << 32 | low) >> 8 * (choice & 7);
        return (u32)(unsigned char)(choice & 8 ? byte >> 7 : byte) << 8 * at;
    };
    return chosen(0) | chosen(1) | chosen(2) | chosen(3);
}

INLINE int dot4(u32 a, u32 b, int sum) {
    auto product = [=](int shift) { return (signed char)(a >> shift) * (signed char)(b >> shift); };
    return sum + product(0) + product(8) + product(16) + product(24);
}

// Tensor cores, each only from the level that has it.

#define PRODUCT(name, Sum) \
    INLINE void name(Sum* sum, const u32* a, const u32* b) { stand_in::with_warp(stand_in::name, {sum, a, b}); }
#define LOAD(name, instruction) \
    INLINE void name(u32* out, u32 from) { stand_in::with_warp(stand_in::instruction, {out, nullptr, nullptr, from}); }
#define STORE(name, Sum) \
    INLINE void name(u32 to, const Sum* sum) { stand_in::with_warp(stand_in::wmma_store, {nullptr, (const u32*)sum, nullptr, to}); }

#if LEVEL >= 80
LOAD(load_four_matrices, ldmatrix_x4)
LOAD(load_four_transposed, ldmatrix_x4_trans)
PRODUCT(mma_f16, float)
PRODUCT(mma_bf16, float)
PRODUCT(mma_tf32, float)
PRODUCT(mma_i8, int)
#endif

#if LEVEL >= 70
LOAD(wmma_load_a_f16, wmma_load_f16)
LOAD(wmma_load_b_f16, wmma_load_f16)
PRODUCT(wmma_f16, float)
STORE(wmma_store_f16, float)
#endif

#if LEVEL >= 72
LOAD(wmma_load_a_i8, wmma_load_i8)
LOAD(wmma_load_b_i8, wmma_load_i8)
PRODUCT(wmma_i8, int)
STORE(wmma_store_i8, int)
#endif

#undef PRODUCT
#undef LOAD
#undef STORE
