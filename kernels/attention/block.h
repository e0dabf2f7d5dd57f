// What the attention kernels for a GPU share: a table of a tile's rows, and where results go.

#include "attention/task.h"

// It saves every thread the divisions.
typedef struct __attribute__((aligned(16))) {
    u32 query_row;
    // The keys of this block that the row sees.
    u32 begin, end;
} Row;

// The table takes the first ROWS chunks of shared memory. A barrier must follow.
INLINE void fill_table(SHARED Row* table, const Task* task) {
    u32 row = thread_index();
    if (row >= ROWS) return;
    table[row].query_row = query_row(task, row);
    table[row].begin = first_visible(task, row);
    table[row].end = smaller(end_of_visible(task, row), task->end);
}

INLINE float masked(float score, u32 key, u32 begin, u32 end) {
    return key >= begin && key < end ? score : MINUS_INFINITY;
}

// Where keys are split, results wait for attention/merge.cu as [row][split][v_dim + 2] floats: the
// weighted sums of V, the largest score, and the total of the weights.
#define PARTIAL_OF(row, split) (partials + ((u64)(row) * splits + (split)) * (v_dim + 2))

// In a kernel that has ATTENTION_PARAMETERS and a `task`.
#define STORE_RESULT(row, col, sum, largest, total)                                        \
    if (splits == 1) {                                                                     \
        ((GLOBAL Act*)(y + (u64)(row) * y_chunks))[col] = float_to_act((sum) * (1.0f / (total))); \
    } else {                                                                               \
        GLOBAL float* partial = PARTIAL_OF(row, task.split);                               \
        partial[col] = (sum);                                                              \
        if ((col) == 0) partial[v_dim] = (largest), partial[v_dim + 1] = (total);          \
    }
