// What a compiled kernel and the stand-in driver know of each other.
//
// Every kernel includes it, so it includes nothing: a standard header would double compile times.
#pragma once

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

namespace stand_in {

constexpr u32 LANES = 32;
// Not zero, so that an offset that is used as an address is caught.
constexpr u32 SHARED_BASE = 1024;
// A NaN in every float format.
constexpr int POISON = 0xff;

// A module exports one of these, as `stand_in_kernel`.
struct Kernel {
    const char* name;
    u32 most_threads;
    void (*call)(void** parameters);
};

// The thread that is running.
struct Place {
    u32 thread, block, block_threads;
    unsigned char* shared;
};
extern Place here;

// block.cpp

// Ends the process: the kernel did what a GPU leaves undefined.
[[noreturn]] void fault(const char* what);
void run_grid(const Kernel& kernel, u32 blocks, u32 threads, u32 shared_bytes, void** parameters);
void barrier();
// Checks the bounds and the alignment.
unsigned char* shared_at(u32 address, u32 bytes, u32 alignment);
void start_copy(u32 to, const u32* four_words);
void end_copy_group();
void wait_for_copies(u32 pending_groups);

// What one lane brings to an instruction that a whole warp executes.
struct Operands {
    void* result;
    const u32 *a, *b;
    u32 number;
};
typedef void WarpInstruction(const Operands* lanes);
// Returns once all lanes of the warp have come with the same instruction, and it is done.
void with_warp(WarpInstruction* instruction, Operands own);

// warp.cpp

WarpInstruction warp_barrier, shuffle_xor, ldmatrix_x4, ldmatrix_x4_trans, mma_f16, mma_bf16, mma_tf32, mma_i8;
WarpInstruction wmma_load_f16, wmma_load_i8, wmma_f16, wmma_i8, wmma_store;

}  // namespace stand_in
