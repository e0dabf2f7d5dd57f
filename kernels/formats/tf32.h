// Activations in tf32: f32 whose last 13 bits tensor cores ignore. Outputs are stored whole.

#define ACT_TYPE tf32

#include "formats/f32.h"
