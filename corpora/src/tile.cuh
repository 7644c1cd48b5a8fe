// One fp16 GEMM, C = A × Bᵀ, with several ways of feeding its tensor cores. A is M×K and B is N×K, both by rows.
#pragma once
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#ifndef DEPTH
#define DEPTH 32
#endif
#ifndef PADDING
#define PADDING 8  // keeps the rows of a fragment in different banks
#endif
constexpr int TILE = 128, PITCH = DEPTH + PADDING, THREADS = 256;
enum Feed { HALVES, VECTORS, PIPELINE, DEEP, LARGE, WARPGROUP };
using Tile = half[TILE][PITCH];
__host__ __device__ constexpr int stages_of(Feed feed) { return feed >= DEEP ? 4 : feed == PIPELINE ? 2 : 1; }
__host__ __device__ constexpr int across(Feed feed) { return feed >= LARGE ? 2 : 1; }  // tiles of B for one of A
constexpr int shared_bytes(Feed feed) { return (1 + across(feed)) * stages_of(feed) * sizeof(Tile); }

template <Feed feed, class Element>
__device__ __forceinline__ void fetch(Tile& tile, const Element* from, int k) {
    constexpr int width = feed == HALVES ? 1 : 16 / sizeof(Element);
#pragma unroll 4
    for (int step = 0; step < TILE * DEPTH / width / THREADS; step++) {
        int index = (step * THREADS + threadIdx.x) * width, row = index / DEPTH, column = index % DEPTH;
        const Element* source = from + row * k + column;
        half* target = &tile[row][column];
        if constexpr (feed == HALVES) {
            *target = *source;
        } else if constexpr (sizeof(Element) == 1) {  // int8 weights, scaled on the way in
            uint4 bytes = *reinterpret_cast<const uint4*>(source);
            alignas(16) half halves[16];
            for (int i = 0; i < 16; i++) halves[i] = __float2half(reinterpret_cast<signed char*>(&bytes)[i] * 0.37f);
            for (int i = 0; i < 2; i++) reinterpret_cast<uint4*>(target)[i] = reinterpret_cast<uint4*>(halves)[i];
        } else if constexpr (feed == VECTORS) {
            *reinterpret_cast<uint4*>(target) = *reinterpret_cast<const uint4*>(source);
        } else {
            __pipeline_memcpy_async(target, source, 16);
        }
    }
}

// Each of eight warps sums 64×32 of the block's tile, or 64×64. Blocks along z split K, and each writes its own C.
template <Feed feed, class Element>
__device__ __forceinline__ void multiply(const Element* a, const Element* b, float* c, int m, int n, int k) {
    using namespace nvcuda::wmma;
    constexpr int stages = stages_of(feed), tiles = across(feed), wide = 2 * tiles;
    extern __shared__ __align__(128) Tile left[];
    Tile* right = left + stages;
    int length = k / gridDim.z, row = threadIdx.x / 128 * 64, column = threadIdx.x / 32 % 4 * 16 * wide;
    a += blockIdx.y * TILE * k + blockIdx.z * length;
    b += blockIdx.x * tiles * TILE * k + blockIdx.z * length;
    c += (blockIdx.z * m + blockIdx.y * TILE + row) * n + blockIdx.x * tiles * TILE + column;
    fragment<accumulator, 16, 16, 16, float> sums[4][wide];
    for (int i = 0; i < 4 * wide; i++) fill_fragment(sums[i / wide][i % wide], 0);
    auto fetch_both = [&](int stage, int at) {
        fetch<feed>(left[stage], a + at, k);
        for (int i = 0; i < tiles; i++) fetch<feed>(right[stage * tiles + i], b + i * TILE * k + at, k);
    };

    for (int stage = 0; stage < stages - 1; stage++) {
        fetch_both(stage, stage * DEPTH);
        __pipeline_commit();
    }
#pragma unroll 1
    for (int at = 0, stage = 0; at < length; at += DEPTH, stage = (stage + 1) % stages) {
        if constexpr (stages > 1) {
            __pipeline_wait_prior(stages - 2);
            __syncthreads();
            int ahead = at + (stages - 1) * DEPTH, vacant = (stage + stages - 1) % stages;
            if (ahead < length) fetch_both(vacant, ahead);
            __pipeline_commit();
        } else {
            __syncthreads();
            fetch_both(0, at);
            __syncthreads();
        }
        const half* columns = right[stage * tiles + column / TILE][column % TILE];
#pragma unroll
        for (int inner = 0; inner < DEPTH; inner += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> x[4];
            fragment<matrix_b, 16, 16, 16, half, col_major> y[wide];
            for (int i = 0; i < 4; i++) load_matrix_sync(x[i], &left[stage][row + 16 * i][inner], PITCH);
            for (int j = 0; j < wide; j++) load_matrix_sync(y[j], columns + 16 * j * PITCH + inner, PITCH);
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < wide; j++) mma_sync(sums[i][j], x[i], y[j], sums[i][j]);
        }
    }
    for (int i = 0; i < 4 * wide; i++)
        store_matrix_sync(c + i / wide * 16 * n + i % wide * 16, sums[i / wide][i % wide], n, mem_row_major);
}
