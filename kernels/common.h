// What every kernel may use, in any dialect.
//
// A source that serves both CUDA and OpenCL is C. It marks pointers to device memory GLOBAL, those
// to shared memory SHARED, and tables CONSTANT. OpenCL has shared memory only as a parameter, so a
// function that uses it, or lanes_sum or lanes_max, ends its own with SHARED_PARAMETER, and its
// callers theirs with SHARED_ARGUMENT.

#define WARP 32
#define LOG2_E 1.4426950408889634f
// Stands in for the maximum of nothing, or of only -inf, where -inf - -inf would give a NaN.
#define LOWEST -3.4028234663852886e38f
#define MINUS_INFINITY from_bits(0xff800000u)

#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)

#ifndef OPENCL

#define GLOBAL
#define SHARED
#define SHARED_PARAMETER
#define SHARED_ARGUMENT

INLINE u32 smaller(u32 a, u32 b) { return a < b ? a : b; }

// The 32 bits of a pair of words that start at bit `shift`, from 1 to 31.
INLINE u32 bits_across(u32 low, u32 high, int shift) { return low >> shift | high << (32 - shift); }

// Over each aligned group of `width` lanes, a power of two up to WARP; every lane gets the result.
// In OpenCL these hold barriers, so the whole block must call them.
INLINE float lanes_sum(float value, u32 width) {
    UNROLL for (u32 mask = 1; mask < WARP; mask *= 2) {
        if (mask < width) value += shuffle_xor(value, mask);
    }
    return value;
}

INLINE float lanes_max(float value, u32 width) {
    UNROLL for (u32 mask = 1; mask < WARP; mask *= 2) {
        if (mask < width) value = fmaxf(value, shuffle_xor(value, mask));
    }
    return value;
}

#endif

// a / b, correctly rounded: one ulp would move a code that the reference puts on a tie. OpenCL allows
// a device 2.5 ulp, which the exact remainder takes off.
INLINE float divide(float a, float b) {
    float quotient = a / b;
#ifdef OPENCL
    if (isfinite(quotient) && isfinite(b)) quotient += fma(-quotient, b, a) / b;
#endif
    return quotient;
}
