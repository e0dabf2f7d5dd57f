// The FUNCTION of an elementwise kernel, on a Value: one float, or a vector of them.
// It takes the first INPUTS of a, b and c. The kernel gives times_sigmoid().

#define ADD 0
#define ADD_MUL 1
#define GELU 2
#define SILU_MUL 3

INLINE Value pointwise(Value a, Value b, Value c) {
#if FUNCTION == ADD
    return a + b;
#elif FUNCTION == ADD_MUL
    return (a + b) * c;
#elif FUNCTION == GELU
    return times_sigmoid(a, a * (GELU_CUBIC * a * a + GELU_LINEAR));
#else
    return times_sigmoid(a * b, a);
#endif
}
