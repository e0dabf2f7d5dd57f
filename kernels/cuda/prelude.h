// The CUDA dialect: types, qualifiers and every line of inline PTX.
//
// It includes nothing, since a board may have NVRTC and none of the toolkit's headers. The host
// defines LEVEL, the compute capability whose instructions may be used (87 for Orin).
// cuda/self_test.cu holds each primitive to the PTX manual on the device itself.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// Sixteen bytes: the widest access, and the unit in which kernels count the length of a row.
struct __attribute__((aligned(16))) Chunk {
    u32 word[4];
};

#define INLINE static __device__ __forceinline__
#define CONSTANT static __device__ const
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
// At most `threads` a block, with registers for at least `blocks` on a multiprocessor.
#define KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks) ENTRY

extern __shared__ Chunk dynamic_shared[];

INLINE u32 thread_index() { return threadIdx.x; }
INLINE u32 block_index() { return blockIdx.x; }
INLINE u32 block_threads() { return blockDim.x; }
INLINE void block_sync() { __syncthreads(); }
INLINE void warp_sync() { __syncwarp(); }
INLINE Chunk* shared_memory() { return dynamic_shared; }

INLINE float from_bits(u32 bits) { return __uint_as_float(bits); }
INLINE u32 to_bits(float value) { return __float_as_uint(value); }
INLINE int round_to_even(float value) { return __float2int_rn(value); }

// Within 2 units in the last place; results under 2^-126 become 0.
INLINE float fast_exp2(float power) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
    return result;
}

// The value of the lane whose index differs by `mask`. All 32 lanes must call it.
INLINE float shuffle_xor(float value, u32 mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }

// Global memory.

#define LOAD_CHUNK(instruction)                                                            \
    Chunk chunk;                                                                           \
    asm volatile(instruction " {%0, %1, %2, %3}, [%4];"                                    \
                 : "=r"(chunk.word[0]), "=r"(chunk.word[1]), "=r"(chunk.word[2]),          \
                   "=r"(chunk.word[3])                                                     \
                 : "l"(from));                                                             \
    return chunk

// Hints for the caches are new in CUDA 11.4, JetPack 5's. That one does without them, and so gets the
// very source that the release before it is tested on.
#define HAS_CACHE_HINTS (100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ > 1104)

// For data that many threads read.
INLINE Chunk load_reused(const Chunk* from) { LOAD_CHUNK("ld.global.nc.v4.u32"); }

// For data that is read once, and should not push the rest out of L1.
INLINE Chunk load_once(const Chunk* from) {
#if LEVEL >= 70 && HAS_CACHE_HINTS
    LOAD_CHUNK("ld.global.nc.L1::no_allocate.v4.u32");
#else
    LOAD_CHUNK("ld.global.nc.v4.u32");
#endif
}

// Never served by L1.
INLINE Chunk load_past_l1(const Chunk* from) { LOAD_CHUNK("ld.global.cg.v4.u32"); }

INLINE void store_chunk(Chunk* to, Chunk chunk) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(chunk.word[0]),
                 "r"(chunk.word[1]), "r"(chunk.word[2]), "r"(chunk.word[3]));
}

// Shared memory, by 32-bit byte addresses.

INLINE u32 shared_base() {
    u32 address;
    asm("{ .reg .u64 wide; cvta.to.shared.u64 wide, %1; cvt.u32.u64 %0, wide; }"
        : "=r"(address)
        : "l"(dynamic_shared));
    return address;
}

INLINE Chunk load_shared(u32 from) {
    Chunk chunk;
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(chunk.word[0]), "=r"(chunk.word[1]), "=r"(chunk.word[2]), "=r"(chunk.word[3])
                 : "r"(from)
                 : "memory");
    return chunk;
}

// Starts a copy to shared memory. If not `valid`, it writes zeros and reads nothing.
INLINE void start_copy(u32 to, const Chunk* from, bool valid) {
#if LEVEL >= 80 && !HAS_CACHE_HINTS
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0)
                 : "memory");
#elif LEVEL >= 80
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(valid ? 16 : 0)
                 : "memory");
#else
    Chunk chunk = {};
    if (valid) chunk = load_once(from);
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(chunk.word[0]),
                 "r"(chunk.word[1]), "r"(chunk.word[2]), "r"(chunk.word[3])
                 : "memory");
#endif
}

// end_copy_group() closes a group of this thread's copies. WAIT_FOR_COPIES(n) returns once all
// but its newest n groups have landed.
#if LEVEL >= 80
INLINE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
#define WAIT_FOR_COPIES(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
#else
INLINE void end_copy_group() {}
#define WAIT_FOR_COPIES(pending)
#endif

// Number formats. A pair has its first element in the low half, and rounds to nearest even.

INLINE float f16_to_float(u16 code) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
    return value;
}

INLINE u32 f16_pair(float low, float high) {
    u32 pair;
#if LEVEL >= 80
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
    asm("{ .reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h}; }"
        : "=r"(pair)
        : "f"(low), "f"(high));
#endif
    return pair;
}

INLINE u32 bf16_pair(float low, float high) {
#if LEVEL >= 80
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
    return pair;
#else
    u32 codes[2] = {to_bits(low), to_bits(high)};
    UNROLL for (int i = 0; i < 2; i++) {
        bool nan = (codes[i] & 0x7fffffffu) > 0x7f800000u;
        codes[i] = nan ? 0x7fffu : (codes[i] + 0x7fffu + (codes[i] >> 16 & 1)) >> 16;
    }
    return codes[0] | codes[1] << 16;
#endif
}

#if LEVEL >= 80
// a * b + c in each half, with one rounding.
INLINE u32 fma_f16_pairs(u32 a, u32 b, u32 c) {
    u32 result;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}

// (word & mask) ^ flips. The compiler makes two instructions of that, where both are constants.
INLINE u32 mask_and_flip(u32 word, u32 mask, u32 flips) {
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(word), "r"(mask), "r"(flips));
    return result;
}
#endif

// Byte i is the one of these eight that nibble i of `choices` names. If the nibble's top bit is set,
// it is that byte's sign in every bit instead.
INLINE u32 permute_bytes(u32 low, u32 high, u32 choices) {
    u32 chosen;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(chosen) : "r"(low), "r"(high), "r"(choices));
    return chosen;
}

// sum + the dot product of four signed bytes with four signed bytes.
INLINE int dot4(u32 a, u32 b, int sum) {
#if LEVEL >= 61
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
    UNROLL for (int i = 0; i < 32; i += 8) sum += (signed char)(a >> i) * (signed char)(b >> i);
#endif
    return sum;
}

#if LEVEL >= 80
// Tensor cores through mma.sync. With g = lane / 4 and t = lane % 4, and rows of 32 bytes:
//   a[0..3] are word t of rows g and g + 8, then word t + 4 of those rows;
//   b[0..1] are words t and t + 4 of the weights of output column g;
//   sum[0..3] are columns 2t and 2t + 1 of row g, then of row g + 8.

// Lanes 8i to 8i + 7 each name one chunk; out[i] is word t of the one that lane 8i + g named.
INLINE void load_four_matrices(u32* out, u32 from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(from)
                 : "memory");
}

// The same, but out[i] is 16-bit element g of the chunks that lanes 8i + 2t and 8i + 2t + 1 named.
INLINE void load_four_transposed(u32* out, u32 from) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(from)
                 : "memory");
}

#define MMA(shape_and_types, kind)                                                             \
    asm volatile("mma.sync.aligned." shape_and_types                                           \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"            \
                 : kind(sum[0]), kind(sum[1]), kind(sum[2]), kind(sum[3])                      \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

INLINE void mma_f16(float* sum, const u32* a, const u32* b) {
    MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}

INLINE void mma_bf16(float* sum, const u32* a, const u32* b) {
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}

INLINE void mma_tf32(float* sum, const u32* a, const u32* b) {
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
}

INLINE void mma_i8(int* sum, const u32* a, const u32* b) {
    MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}
#endif

#if LEVEL >= 70
// Tensor cores through wmma, for Volta and Turing: 16 x 16 x 16 at a time. Which lane holds what
// is unspecified, so operands come from shared memory and accumulators leave through it. There, each
// matrix is 16 rows of 16 elements without gaps, at a multiple of 32 bytes.

#define EIGHT(kind, v) \
    kind(v[0]), kind(v[1]), kind(v[2]), kind(v[3]), kind(v[4]), kind(v[5]), kind(v[6]), kind(v[7])
#define FIRST_EIGHT "{%0, %1, %2, %3, %4, %5, %6, %7}"

INLINE void wmma_load_a_f16(u32* a, u32 from) {
    asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 " FIRST_EIGHT ", [%8], 16;"
                 : EIGHT("=r", a) : "r"(from) : "memory");
}

INLINE void wmma_load_b_f16(u32* b, u32 from) {
    asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.shared.f16 " FIRST_EIGHT ", [%8], 16;"
                 : EIGHT("=r", b) : "r"(from) : "memory");
}

INLINE void wmma_f16(float* sum, const u32* a, const u32* b) {
    asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 " FIRST_EIGHT
                 ", {%8, %9, %10, %11, %12, %13, %14, %15}"
                 ", {%16, %17, %18, %19, %20, %21, %22, %23}, " FIRST_EIGHT ";"
                 : EIGHT("+f", sum) : EIGHT("r", a), EIGHT("r", b));
}

INLINE void wmma_store_f16(u32 to, const float* sum) {
    asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [%8], " FIRST_EIGHT ", 16;"
                 :: EIGHT("f", sum), "r"(to) : "memory");
}
#endif

#if LEVEL >= 72
INLINE void wmma_load_a_i8(u32* a, u32 from) {
    asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.s8 {%0, %1}, [%2], 16;"
                 : "=r"(a[0]), "=r"(a[1]) : "r"(from) : "memory");
}

INLINE void wmma_load_b_i8(u32* b, u32 from) {
    asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.shared.s8 {%0, %1}, [%2], 16;"
                 : "=r"(b[0]), "=r"(b[1]) : "r"(from) : "memory");
}

INLINE void wmma_i8(int* sum, const u32* a, const u32* b) {
    asm volatile("wmma.mma.sync.aligned.row.col.m16n16k16.s32.s8.s8.s32 " FIRST_EIGHT
                 ", {%8, %9}, {%10, %11}, " FIRST_EIGHT ";"
                 : EIGHT("+r", sum) : "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1]));
}

INLINE void wmma_store_i8(u32 to, const int* sum) {
    asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.s32 [%8], " FIRST_EIGHT ", 16;"
                 :: EIGHT("r", sum), "r"(to) : "memory");
}
#endif
