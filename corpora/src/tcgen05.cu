// Pipelines of tcgen05, as people lay them out. They are compiled and never run.
#include <cstdint>

constexpr int STAGES = 4;
// fp32 sums of two operands of one type code, with M in bits 24-28 and N in bits 17-22.
__device__ constexpr uint32_t descriptor(uint32_t m, uint32_t n, uint32_t type) {
    return 1 << 4 | type << 7 | type << 10 | n / 8 << 17 | m / 16 << 24;
}

struct Shared {
    alignas(128) char tiles[STAGES][4096];
    uint64_t full[STAGES], empty[STAGES], done, drained;
    uint32_t sums;
};
#define INLINE static __device__ __forceinline__
INLINE uint32_t at(const void* place) { return __cvta_generic_to_shared(place); }
INLINE void wait(uint64_t& barrier, int phase) {
    asm volatile("{.reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L;}"
                 :: "r"(at(&barrier)), "r"(phase & 1) : "memory");
}
INLINE void commit(uint64_t& barrier) {
    asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
                 :: "r"(at(&barrier)) : "memory");
}
#define MULTIPLY(kind, s, tile, shape)                                                                      \
    asm volatile("{.reg .pred p; setp.ne.b32 p, 1, 0; tcgen05.mma.cta_group::1.kind::" kind " [%0], %1, %1, %2, p;}" \
                 :: "r"(s.sums), "l"(uint64_t(at(tile) >> 4)), "r"(shape) : "memory")

INLINE void set_up(Shared& s) {
    if (threadIdx.x == 0)
        for (uint64_t* barrier = s.full; barrier <= &s.drained; barrier++)
            asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(at(barrier)));
    __syncthreads();
}
INLINE void fetch(Shared& s, const char* in, int step) {
    int stage = step % STAGES;
    wait(s.empty[stage], step / STAGES + 1);
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 4096;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 4096, [%2];"
                 :: "r"(at(s.tiles[stage])), "l"(in + 4096 * step), "r"(at(&s.full[stage])) : "memory");
}
INLINE void issue(Shared& s, int step) {
    int stage = step % STAGES;
    wait(s.full[stage], step / STAGES);
    MULTIPLY("f16", s, s.tiles[stage], descriptor(128, 256, 1));
    commit(s.empty[stage]);
}
INLINE void drain(Shared& s, uint32_t* out, int tile) {
    uint32_t sum;
    wait(s.done, tile);
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
                 : "=r"(sum) : "r"(s.sums));
    out[128 * tile + threadIdx.x] = sum;
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at(&s.drained)) : "memory");
}

#define KERNEL(name) \
    extern "C" __global__ void name(const char* in, uint32_t* out, unsigned tiles, unsigned steps, uint32_t type)
#define EACH(index, count) _Pragma("unroll 1") for (unsigned index = 0; index < count; index++)

// Each kind of warp has its own loop over the output tiles.
KERNEL(own_loops) {
    __shared__ Shared s;
    set_up(s);
    if (threadIdx.x == 128) EACH(step, tiles * steps) fetch(s, in, step);
    else if (threadIdx.x == 160) EACH(tile, tiles) {
        wait(s.drained, tile + 1);
        EACH(step, steps) issue(s, tile * steps + step);
        commit(s.done);
    }
    else if (threadIdx.x < 128) EACH(tile, tiles) drain(s, out, tile);
}

// All warps go round one loop, and part inside it.
KERNEL(shared_loop) {
    __shared__ Shared s;
    set_up(s);
    EACH(tile, tiles) {
        if (threadIdx.x == 128) fetch(s, in, tile);
        else if (threadIdx.x == 160) wait(s.drained, tile + 1), issue(s, tile), commit(s.done);
        else if (threadIdx.x < 128) drain(s, out, tile);
    }
}

// One test after the other, and then all warps do the epilogue.
KERNEL(in_turn) {
    __shared__ Shared s;
    set_up(s);
    if (threadIdx.x == 0) EACH(step, steps) fetch(s, in, step);
    __syncwarp();
    if (threadIdx.x == 32) {
        EACH(step, steps) issue(s, step);
        commit(s.done);
    }
    __syncthreads();
    drain(s, out, 0);
}

KERNEL(descriptors) {
    __shared__ Shared s;
    MULTIPLY("f16", s, s.tiles[0], descriptor(128, 128, 0));
    MULTIPLY("f16", s, s.tiles[0], descriptor(128, 128, 0));
    MULTIPLY("tf32", s, s.tiles[1], descriptor(64, 8, 2));
    MULTIPLY("f8f6f4", s, s.tiles[2], descriptor(128, 64, type & 7));
    MULTIPLY("f16", s, s.tiles[2], descriptor(128, 32, type & 7));
    MULTIPLY("i8", s, s.tiles[3], type);
}
