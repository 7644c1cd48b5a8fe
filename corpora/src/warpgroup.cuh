// The GEMM of tile.cuh on Hopper's wgmma: two warpgroups each sum 64×256, straight from shared memory.
#pragma once
#include "tile.cuh"

#ifndef IN_FLIGHT
#define IN_FLIGHT 1  // groups of multiplies that a pass leaves running
#endif

// A buffer holds a slice of K: the rows of A, then those of B.
constexpr int SLICE = 64, BUFFERS = 4;
constexpr int ROW_BYTES = 2 * SLICE, CHUNKS = ROW_BYTES / 16, BUFFER_BYTES = 3 * TILE * ROW_BYTES;

// The hardware expects the 16-byte chunks of a row to be swizzled by the bits of its address from 7 up.
__device__ __forceinline__ void fetch_swizzled(char* buffer, const half* from, int rows, int k) {
#pragma unroll
    for (int step = 0; step < rows * CHUNKS / THREADS; step++) {
        unsigned index = step * THREADS + threadIdx.x, row = index / CHUNKS, chunk = index % CHUNKS;
        __pipeline_memcpy_async(buffer + 16 * (index ^ threadIdx.x / 8 % CHUNKS), from + row * k + 8 * chunk, 16);
    }
}

// The address, the distance between groups of eight rows, and the 128-byte swizzle.
__device__ __forceinline__ unsigned long long descriptor(const char* rows) {
    return __cvta_generic_to_shared(rows) / 16 | 1 << 16 | 8ull * CHUNKS << 32 | 1ull << 62;
}

#define TEN(t) "%" #t "0, %" #t "1, %" #t "2, %" #t "3, %" #t "4, %" #t "5, %" #t "6, %" #t "7, %" #t "8, %" #t "9, "
#define SUMS_4(at) "+f"(d[at]), "+f"(d[at + 1]), "+f"(d[at + 2]), "+f"(d[at + 3])
#define SUMS_16(at) SUMS_4(at), SUMS_4(at + 4), SUMS_4(at + 8), SUMS_4(at + 12)
#define SUMS_64(at) SUMS_16(at), SUMS_16(at + 16), SUMS_16(at + 32), SUMS_16(at + 48)

__device__ __forceinline__ void wgmma(float (&d)[128], const char* a, const char* b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {"
                 TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
                 "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, 1, 1, 1, 0, 0;"
                 : SUMS_64(0), SUMS_64(64) : "l"(descriptor(a)), "l"(descriptor(b)));
}

__device__ __forceinline__ void multiply_by_warpgroups(const half* a, const half* b, float* c, int n, int k) {
    // One buffer is multiplied, and the multiply of the one before it may still be in flight.
    constexpr int lead = BUFFERS - 2;
    extern __shared__ __align__(1024) char buffers[][BUFFER_BYTES];
    a += blockIdx.y * TILE * k;
    b += blockIdx.x * 2 * TILE * k;
    auto fetch_both = [&](unsigned slice) {
        if (slice < k / SLICE) {
            fetch_swizzled(buffers[slice % BUFFERS], a + slice * SLICE, TILE, k);
            fetch_swizzled(buffers[slice % BUFFERS] + TILE * ROW_BYTES, b + slice * SLICE, 2 * TILE, k);
        }
        __pipeline_commit();
    };
    float d[128] = {};
    for (int slice = 0; slice < lead; slice++) fetch_both(slice);
#pragma unroll 1
    for (unsigned slice = 0; slice < k / SLICE; slice++) {
        __pipeline_wait_prior(lead - 1);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        __syncthreads();
        const char* buffer = buffers[slice % BUFFERS];
        asm volatile("wgmma.fence.sync.aligned;");
#pragma unroll
        for (int at = 0; at < ROW_BYTES; at += 32) {
            wgmma(d, buffer + threadIdx.x / 128 * 64 * ROW_BYTES + at, buffer + TILE * ROW_BYTES + at);
#ifdef SERIALIZED  // touching a sum within a group makes the compiler wait for it
            d[0] *= n / k;
#endif
        }
        asm volatile("wgmma.commit_group.sync.aligned;");
        fetch_both(slice + lead);
        asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(IN_FLIGHT) : "memory");
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : SUMS_64(0), SUMS_64(64) :: "memory");
    int lane = threadIdx.x % 32;
    c += (blockIdx.y * TILE + threadIdx.x / 32 * 16 + lane / 4) * n + blockIdx.x * 2 * TILE + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 64; i++) *reinterpret_cast<float2*>(c + i % 2 * 8 * n + i / 2 * 8) = {d[2 * i], d[2 * i + 1]};
}
