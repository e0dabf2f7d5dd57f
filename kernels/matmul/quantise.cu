// Quantises each row of x to int8 with one scale, in the order that the weights' header asks for.
//
// A team takes a row (see rows/team.h), DEPTH groups a thread at a time. A row too long for one
// such turn is read twice: for its largest magnitude, and then, from cache, for its codes. The
// arithmetic is that of the reference, step for step.
// A row of x is `x_chunks` long, and one of codes `groups` groups of 8, padded with zeros.

#include "rows/team.h"

#define CHUNKS_PER_GROUP (8 / ACTS_PER_CHUNK)

INLINE void load_groups(GLOBAL const Chunk* row, u32 x_chunks, u32 start, u32 team,
                        float values[][8]) {
    Chunk chunks[DEPTH][CHUNKS_PER_GROUP] = {};
    UNROLL for (int d = 0; d < DEPTH; d++) {
        UNROLL for (int i = 0; i < CHUNKS_PER_GROUP; i++) {
            u32 at = (start + d * team) * CHUNKS_PER_GROUP + i;
            if (at < x_chunks) chunks[d][i] = load_reused(row + at);
        }
    }
    UNROLL for (int d = 0; d < DEPTH; d++) {
        UNROLL for (int i = 0; i < CHUNKS_PER_GROUP; i++) {
            unpack(chunks[d][i], values[d] + i * ACTS_PER_CHUNK);
        }
    }
}

// The codes of values[0], values[X_PER_W] and the next two, in one word.
INLINE u32 four_codes(const float* values, float inverse) {
    u32 word = 0;
    UNROLL for (int i = 0; i < 4; i++) {
        word |= (round_to_even(values[i * X_PER_W] * inverse) & 0xffu) << 8 * i;
    }
    return word;
}

KERNEL(MAX_TEAM, 1)(GLOBAL const Chunk* x, GLOBAL u32* codes, GLOBAL float* scales, u32 rows,
                    u32 x_chunks, u32 groups, u32 team SHARED_PARAMETER) {
    u32 member = team_member(team);
    u32 row = smaller(team_index(team), rows - 1);
    GLOBAL const Chunk* source = x + (u64)row * x_chunks;
    float values[DEPTH][8];

    float largest = 0.0f;
    NO_UNROLL for (u32 start = member; start < groups; start += DEPTH * team) {
        load_groups(source, x_chunks, start, team, values);
        UNROLL for (int i = 0; i < DEPTH * 8; i++) largest = fmaxf(largest, fabsf(values[i / 8][i % 8]));
    }
    largest = lanes_max(largest, team);
    if (team > WARP) {
        SHARED float* of_warps = (SHARED float*)shared_memory();
        if (member % WARP == 0) of_warps[member / WARP] = largest;
        block_sync();
        largest = lanes_max(member % WARP < team / WARP ? of_warps[member % WARP] : 0.0f, WARP);
    }
    if (team_index(team) >= rows) return;

    if (member == 0) scales[row] = largest / 127.0f;
    float inverse = largest > 0.0f ? divide(127.0f, largest) : 0.0f;
    GLOBAL u32* target = codes + (u64)row * groups * 2;
    NO_UNROLL for (u32 start = member; start < groups; start += DEPTH * team) {
        if (groups > DEPTH * team) load_groups(source, x_chunks, start, team, values);
        UNROLL for (int d = 0; d < DEPTH; d++) {
            u32 group = start + d * team;
            if (group >= groups) break;
#if X_PER_W == 1
            u64 low = four_codes(values[d], inverse), high = four_codes(values[d] + 4, inverse);
            ((GLOBAL u64*)target)[group] = low | high << 32;
#elif X_PER_W == 4
            UNROLL for (int place = 0; place < 4; place++) {
                u32 low = round_to_even(values[d][place] * inverse) & 0xffu;
                u32 high = round_to_even(values[d][place + 4] * inverse) & 0xffu;
                ((GLOBAL u16*)target)[group / 8 * 32 + place * 8 + group % 8] = (u16)(low | high << 8);
            }
#else
            target[group / 4 * 8 + group % 4] = four_codes(values[d], inverse);
            target[group / 4 * 8 + group % 4 + 4] = four_codes(values[d] + 1, inverse);
#endif
        }
    }
}
