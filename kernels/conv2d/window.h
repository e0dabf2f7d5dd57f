// How a filter moves over images. x has a row for each pixel, by image, then y, then x.

typedef struct {
    u32 size, kernel_size, stride, pad, dilation, outputs;
} Axis;

typedef struct {
    Axis y, x;
} Window;

#define AXIS_PARAMETERS(a) u32 a##_size, u32 a##_kernel, u32 a##_stride, u32 a##_pad, u32 a##_dilation, u32 a##_outputs
#define AXIS_OF(a) {a##_size, a##_kernel, a##_stride, a##_pad, a##_dilation, a##_outputs}
#define WINDOW_PARAMETERS AXIS_PARAMETERS(y), AXIS_PARAMETERS(x)
#define WINDOW_OF_PARAMETERS {AXIS_OF(y), AXIS_OF(x)}

// Where the first tap of an output lies. Places before the image wrap round, so one comparison with
// its size finds the padding on both sides.
typedef struct {
    u32 y, x, pixel;
} Corner;

INLINE Corner corner_at(const Window* window, u32 line, u32 out_x) {
    Corner corner = {line % window->y.outputs * window->y.stride - window->y.pad, out_x * window->x.stride - window->x.pad};
    corner.pixel = (line / window->y.outputs * window->y.size + corner.y) * window->x.size + corner.x;
    return corner;
}

INLINE Corner corner_of(const Window* window, u32 output) {
    return corner_at(window, output / window->x.outputs, output % window->x.outputs);
}

// For the tap that lies `down` and `across` from the corner, in pixels.

INLINE bool is_inside(const Window* window, Corner corner, u32 down, u32 across) {
    return corner.y + down < window->y.size && corner.x + across < window->x.size;
}

INLINE u64 pixel_under(const Window* window, Corner corner, u32 down, u32 across) {
    return corner.pixel + down * window->x.size + across;
}
