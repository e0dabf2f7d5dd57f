// Exponentials of vectors, for the kernels of serial/lanes.h.

// 2^power for powers up to 0, within 4 units in the last place. Results under 2^-126 may become 0.
INLINE float16 power_of_two(float16 power) {
    // Adding it leaves a float whose last bits are those of a biased exponent.
    const float rounder = 12582912.0f + 127.0f;
    float16 of_two = larger((float16)-127.0f, power);
    float16 rounded = of_two + rounder;
    float16 rest = of_two - (rounded - rounder);
    // The Taylor series of 2^rest.
    float16 series = 1.5403530e-4f * rest + 1.3333558e-3f;
    series = series * rest + 9.6181291e-3f;
    series = series * rest + 5.5504109e-2f;
    series = series * rest + 2.4022651e-1f;
    series = series * rest + 6.9314718e-1f;
    return (series * rest + 1.0f) * as_float16(as_uint16(rounded) << 23);
}

INLINE float16 exponential(float16 power) { return power_of_two(power * LOG2_E); }
