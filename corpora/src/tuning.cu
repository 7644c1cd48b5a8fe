// A poor tensor kernel (-DFEED=HALVES), and what following the advice makes of it (VECTORS, PIPELINE, DEEP, then
// WARPGROUP). LARGE is DEEP with a larger tile. Prints its time, and checks a sample of the result.
#include <cstdio>
#include <vector>
#include "warpgroup.cuh"

#ifndef BLOCKS
#define BLOCKS (2 / across(FEED))  // on each SM; more of them leave too few registers
#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    gemm(const half* a, const half* b, float* c, int m, int n, int k) {
    if constexpr (FEED == WARPGROUP) multiply_by_warpgroups(a, b, c, n, k);
    else multiply<FEED>(a, b, c, m, n, k);
}

int main() {
    const int size = 4096, count = size * size, repeats = 20;
    const int room = FEED == WARPGROUP ? BUFFERS * BUFFER_BYTES : shared_bytes(FEED);
    std::vector<half> input(2 * count);
    for (half& value : input) value = rand() % 7 - 3;
    half* a;
    float* c;
    cudaMalloc(&a, 2 * count * sizeof(half));
    cudaMalloc(&c, count * sizeof(float));
    cudaMemcpy(a, input.data(), 2 * count * sizeof(half), cudaMemcpyHostToDevice);
    cudaFuncSetAttribute(gemm, cudaFuncAttributeMaxDynamicSharedMemorySize, room);
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    for (int i = -3; i < repeats; i++) {
        if (i == 0) cudaEventRecord(start);
        gemm<<<dim3(size / TILE / across(FEED), size / TILE), THREADS, room>>>(a, a + count, c, size, size, size);
    }
    cudaEventRecord(stop);
    std::vector<float> output(count);
    cudaMemcpy(output.data(), c, count * sizeof(float), cudaMemcpyDeviceToHost);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, stop);
    int wrong = 0;
    for (int at = 0; at < count; at += 16411) {
        float sum = 0;
        for (int i = 0; i < size; i++) sum += float(input[at / size * size + i]) * float(input[count + at % size * size + i]);
        wrong += sum != output[at];
    }
    printf("%.0f us a launch, %d wrong\n", milliseconds * 1000 / repeats, wrong);
    return wrong != 0;
}
