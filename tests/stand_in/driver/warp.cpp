// The instructions that a warp executes together.
//
// Layouts follow the PTX manual's formulas, element by element ("Matrix Fragments for
// mma.m16n8k16 with floating point type", "... for mma.m16n8k8", "... for mma.m16n8k32",
// "ldmatrix"). They owe nothing to the kernels' own account of them, so the two cannot share a
// mistake.

#include <cstring>

#include "runtime.h"

namespace stand_in {
namespace {

// Each format gives the type of its sums, and element `i` of a lane's registers.
struct F16 {
    typedef float Sum;
    static constexpr u32 BYTES = 2;
    static Sum element(const u32* words, u32 i) { return ((const _Float16*)words)[i]; }
};

struct Bf16 {
    typedef float Sum;
    static constexpr u32 BYTES = 2;
    static Sum element(const u32* words, u32 i) {
        return __builtin_bit_cast(float, (u32)((const u16*)words)[i] << 16);
    }
};

struct Tf32 {
    typedef float Sum;
    static Sum element(const u32* words, u32 i) { return __builtin_bit_cast(float, words[i] >> 13 << 13); }
};

struct I8 {
    typedef int Sum;
    static constexpr u32 BYTES = 1;
    static Sum element(const u32* words, u32 i) { return ((const signed char*)words)[i]; }
};

struct Cell {
    u32 row, col;
};

// `group` and `member` are the manual's groupID and threadID_in_group.
struct M16n8k16 {
    static constexpr u32 K = 16;
    static Cell a(u32 group, u32 member, u32 i) {
        return {i < 2 || (4 <= i && i < 6) ? group : group + 8, member * 2 + (i & 1) + (i < 4 ? 0 : 8)};
    }
    static Cell b(u32 group, u32 member, u32 i) { return {member * 2 + (i & 1) + (i < 2 ? 0 : 8), group}; }
};

struct M16n8k8 {
    static constexpr u32 K = 8;
    static Cell a(u32 group, u32 member, u32 i) { return {i == 0 || i == 2 ? group : group + 8, i < 2 ? member : member + 4}; }
    static Cell b(u32 group, u32 member, u32 i) { return {i == 0 ? member : member + 4, group}; }
};

struct M16n8k32 {
    static constexpr u32 K = 32;
    static Cell a(u32 group, u32 member, u32 i) {
        return {i < 4 || (8 <= i && i < 12) ? group : group + 8, member * 4 + (i & 3) + (i < 8 ? 0 : 16)};
    }
    static Cell b(u32 group, u32 member, u32 i) { return {member * 4 + (i & 3) + (i < 4 ? 0 : 16), group}; }
};

Cell mma_sum(u32 group, u32 member, u32 i) { return {i < 2 ? group : group + 8, member * 2 + (i & 1)}; }

template <class Sum, u32 K, u32 N>
void multiply(const Sum (&a)[16][K], const Sum (&b)[K][N], Sum (&product)[16][N]) {
    for (u32 row = 0; row < 16; row++) {
        for (u32 k = 0; k < K; k++) {
            for (u32 col = 0; col < N; col++) product[row][col] += a[row][k] * b[k][col];
        }
    }
}

template <class Format, class Shape>
void mma(const Operands* lanes) {
    typename Format::Sum a[16][Shape::K], b[Shape::K][8], product[16][8] = {};
    for (u32 lane = 0; lane < LANES; lane++) {
        for (u32 i = 0; i < 16 * Shape::K / LANES; i++) {
            Cell at = Shape::a(lane >> 2, lane % 4, i);
            a[at.row][at.col] = Format::element(lanes[lane].a, i);
        }
        for (u32 i = 0; i < Shape::K * 8 / LANES; i++) {
            Cell at = Shape::b(lane >> 2, lane % 4, i);
            b[at.row][at.col] = Format::element(lanes[lane].b, i);
        }
    }
    multiply(a, b, product);
    for (u32 lane = 0; lane < LANES; lane++) {
        for (u32 i = 0; i < 4; i++) {
            Cell at = mma_sum(lane >> 2, lane % 4, i);
            ((typename Format::Sum*)lanes[lane].result)[i] += product[at.row][at.col];
        }
    }
}

// The manual leaves wmma's layout unspecified, so this is one that no kernel could be relying on.
Cell scattered(u32 lane, u32 i) {
    u32 index = ((lane * 8 + i) * 37 + 11) % 256;
    return {index / 16, index % 16};
}

// A 16 x 16 matrix without gaps, at an address that every lane must agree on.
unsigned char* wmma_matrix(const Operands* lanes, u32 element_bytes) {
    for (u32 lane = 1; lane < LANES; lane++) {
        if (lanes[lane].number != lanes[0].number) fault("lanes gave wmma different addresses");
    }
    return shared_at(lanes[0].number, 256 * element_bytes, 32);
}

template <class Format>
void wmma_load(const Operands* lanes) {
    const unsigned char* matrix = wmma_matrix(lanes, Format::BYTES);
    for (u32 lane = 0; lane < LANES; lane++) {
        for (u32 i = 0; i < 8; i++) {
            Cell at = scattered(lane, i);
            memcpy((char*)lanes[lane].result + i * Format::BYTES,
                   matrix + (at.row * 16 + at.col) * Format::BYTES, Format::BYTES);
        }
    }
}

// a was loaded row-major and b column-major.
template <class Format>
void wmma(const Operands* lanes) {
    typename Format::Sum a[16][16], b[16][16], product[16][16] = {};
    for (u32 lane = 0; lane < LANES; lane++) {
        for (u32 i = 0; i < 8; i++) {
            Cell at = scattered(lane, i);
            a[at.row][at.col] = Format::element(lanes[lane].a, i);
            b[at.col][at.row] = Format::element(lanes[lane].b, i);
        }
    }
    multiply(a, b, product);
    for (u32 lane = 0; lane < LANES; lane++) {
        for (u32 i = 0; i < 8; i++) {
            Cell at = scattered(lane, i);
            ((typename Format::Sum*)lanes[lane].result)[i] += product[at.row][at.col];
        }
    }
}

}  // namespace

void warp_barrier(const Operands*) {}

void shuffle_xor(const Operands* lanes) {
    for (u32 lane = 0; lane < LANES; lane++) {
        *(u32*)lanes[lane].result = *lanes[(lane ^ lanes[lane].number) % LANES].a;
    }
}

// Lanes 8i to 8i + 7 give the rows of matrix i. Each four lanes in turn receive one of its rows.
void ldmatrix_x4(const Operands* lanes) {
    for (u32 matrix = 0; matrix < 4; matrix++) {
        for (u32 row = 0; row < 8; row++) {
            const u32* words = (const u32*)shared_at(lanes[8 * matrix + row].number, 16, 16);
            for (u32 word = 0; word < 4; word++) ((u32*)lanes[4 * row + word].result)[matrix] = words[word];
        }
    }
}

// The same matrices in column-major format: four lanes share a column, and not a row.
void ldmatrix_x4_trans(const Operands* lanes) {
    for (u32 matrix = 0; matrix < 4; matrix++) {
        for (u32 row = 0; row < 8; row++) {
            const u16* elements = (const u16*)shared_at(lanes[8 * matrix + row].number, 16, 16);
            for (u32 col = 0; col < 8; col++) ((u16*)lanes[4 * col + row / 2].result)[2 * matrix + row % 2] = elements[col];
        }
    }
}

void mma_f16(const Operands* lanes) { mma<F16, M16n8k16>(lanes); }
void mma_bf16(const Operands* lanes) { mma<Bf16, M16n8k16>(lanes); }
void mma_tf32(const Operands* lanes) { mma<Tf32, M16n8k8>(lanes); }
void mma_i8(const Operands* lanes) { mma<I8, M16n8k32>(lanes); }

void wmma_load_f16(const Operands* lanes) { wmma_load<F16>(lanes); }
void wmma_load_i8(const Operands* lanes) { wmma_load<I8>(lanes); }
void wmma_f16(const Operands* lanes) { wmma<F16>(lanes); }
void wmma_i8(const Operands* lanes) { wmma<I8>(lanes); }

void wmma_store(const Operands* lanes) {
    u32* matrix = (u32*)wmma_matrix(lanes, sizeof(u32));
    for (u32 lane = 0; lane < LANES; lane++) {
        for (u32 i = 0; i < 8; i++) {
            Cell at = scattered(lane, i);
            matrix[at.row * 16 + at.col] = lanes[lane].a[i];
        }
    }
}

}  // namespace stand_in
