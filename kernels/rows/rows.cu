// Softmax, layernorm or rmsnorm along each row of x[rows, cols].
//
// A team (see rows/team.h) holds a segment of a row in registers, DEPTH chunks a thread.
//   PASS == WHOLE      The segment is the row. Moves x and y once.
// A row too long for that takes three launches, which read x twice:
//   PASS == SUMMARISE  Writes each segment's summary.
//   PASS == MERGE      Merges a row's summaries into its first.
//   PASS == FINISH     Writes y, last segment first, since those are the likeliest to be in L2.

#define WHOLE 0
#define SUMMARISE 1
#define MERGE 2
#define FINISH 3

#define VALUES (DEPTH * ACTS_PER_CHUNK)

// Chunk d of a thread has live[d] elements of the row. At most one thread of a team has a chunk
// that the row's end cuts through, and only that one spends any time here.
INLINE void fill_cut_chunk(float* values, const u32* live, float filler) {
    u32 counts = 0;
    UNROLL for (int d = 0; d < DEPTH; d++) counts |= live[d];
    if (counts % ACTS_PER_CHUNK == 0) return;
    UNROLL for (u32 i = 0; i < VALUES; i++) {
        if (i % ACTS_PER_CHUNK >= live[i / ACTS_PER_CHUNK]) values[i] = filler;
    }
}

#include "rows/team.h"
#if SOFTMAX
#include "rows/softmax.h"
#elif CENTRED
#include "rows/layernorm.h"
#else
#include "rows/rmsnorm.h"
#endif

INLINE Summary team_merge(Summary own, u32 team SHARED_PARAMETER) {
    if (team <= WARP) return lanes_merge(own, team SHARED_ARGUMENT);
    SHARED Summary* of_warps = (SHARED Summary*)shared_memory();
    u32 lane = thread_index() % WARP;
    Summary of_warp = lanes_merge(own, WARP SHARED_ARGUMENT);
    if (lane == 0) of_warps[thread_index() / WARP] = of_warp;
    block_sync();
    return lanes_merge(lane < team / WARP ? of_warps[lane] : empty_summary(), WARP SHARED_ARGUMENT);
}

#if PASS == MERGE

KERNEL(MAX_TEAM, 1)(GLOBAL Summary* summaries, u32 rows, u32 segments, u32 team SHARED_PARAMETER) {
    u32 member = team_member(team);
    bool real = team_index(team) < rows;
    GLOBAL Summary* of_row = summaries + (u64)team_index(team) * segments;
    // Member 0 carries the total so far, while the others each bring one more segment.
    Summary total = real && member == 0 ? of_row[0] : empty_summary();
    for (u32 done = 1; done < segments; done += team - 1) {
        u32 at = done + member - 1;
        if (member > 0) total = real && at < segments ? of_row[at] : empty_summary();
        total = team_merge(total, team SHARED_ARGUMENT);
        block_sync();
    }
    if (real && member == 0) of_row[0] = total;
}

#else

KERNEL(MAX_TEAM, MIN_BLOCKS)(GLOBAL const Chunk* x, GLOBAL const Chunk* gain,
                             GLOBAL const Chunk* shift, GLOBAL Chunk* y, GLOBAL Summary* summaries,
                             u32 rows, u32 cols, u32 chunks, u32 segments, u32 team SHARED_PARAMETER) {
    if (PASS == WHOLE) segments = 1;
    bool real = team_index(team) < rows * segments;
    u32 piece = smaller(team_index(team), rows * segments - 1);
    if (PASS == FINISH) piece = rows * segments - 1 - piece;
    u32 row = piece / segments;
    u32 start = piece % segments * (DEPTH * team) + team_member(team);

    float nothing[ACTS_PER_CHUNK];
    UNROLL for (int i = 0; i < ACTS_PER_CHUNK; i++) nothing[i] = NEUTRAL;
    Chunk loaded[DEPTH];
    u32 live[DEPTH];
    UNROLL for (int d = 0; d < DEPTH; d++) {
        u32 at = start + d * team;
        live[d] = smaller(cols - smaller(at * ACTS_PER_CHUNK, cols), ACTS_PER_CHUNK);
        loaded[d] = pack(nothing);
        if (live[d] > 0) loaded[d] = load_past_l1(x + (u64)row * chunks + at);
    }
    float values[VALUES];
    UNROLL for (int d = 0; d < DEPTH; d++) unpack(loaded[d], values + d * ACTS_PER_CHUNK);
    fill_cut_chunk(values, live, NEUTRAL);

    Summary own = summarise(values, live);
    Summary total =
        PASS == FINISH ? summaries[(u64)row * segments] : team_merge(own, team SHARED_ARGUMENT);
    if (!real) return;
    if (PASS == SUMMARISE) {
        if (team_member(team) == 0) summaries[piece] = total;
        return;
    }

    Finish finish = prepare_finish(own, total);
    UNROLL for (int d = 0; d < DEPTH; d++) {
        u32 at = start + d * team;
        if (at >= chunks) break;
        finish_chunk(values + d * ACTS_PER_CHUNK, finish, gain + at, CENTRED ? shift + at : shift);
        store_chunk(y + (u64)row * chunks + at, pack(values + d * ACTS_PER_CHUNK));
    }
}

#endif
