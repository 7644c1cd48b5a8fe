// What a trace must tell apart: NVTX ranges, a captured graph, a built graph, and one name in two modules.
// record_trace.sh builds it: twice as a cubin that holds only `multiply`, and once as the program.
#include <mma.h>
using namespace nvcuda::wmma;

__device__ inline void tile(const half* in, float* out, int steps) {
  fragment<matrix_a, 16, 16, 16, half, row_major> a; fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fragment<accumulator, 16, 16, 16, float> c; fill_fragment(c, 0.f);
  for (int step = 0; step < steps; step++) {
    load_matrix_sync(a, in + 512 * step, 16); load_matrix_sync(b, in + 512 * step + 256, 16); mma_sync(c, a, b, c);
  }
  store_matrix_sync(out + 256 * blockIdx.x, c, 16, mem_row_major);
}

#ifdef TENSOR
extern "C" __global__ void multiply(const half* in, float* out, int steps) {
  if (TENSOR) return tile(in, out, steps);
  float sum = 0;
  for (int k = 0; k < 16 * steps; k++) sum += float(in[threadIdx.x * 16 + k]) * float(in[blockIdx.x * 16 + k]);
  out[32 * blockIdx.x + threadIdx.x] = sum;
}
#else
#include <cstdio>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>

__global__ void product(const half* in, float* out, int steps) { tile(in, out, steps); }
template <int BY> __global__ void scale(float* out) { out[blockIdx.x * blockDim.x + threadIdx.x] *= BY; }
__global__ void warm_up(float* out) { out[threadIdx.x] = 0; }

int main() {
  half* in; float* out; int steps = 64; void* arguments[] = {&in, &out, &steps};
  cudaStream_t stream; cudaGraph_t graphs[2]; cudaGraphExec_t replays[2]; CUfunction multiply[2];
  cudaMalloc(&in, 1 << 20); cudaMalloc(&out, 1 << 20); cudaMemset(in, 0, 1 << 20); cudaStreamCreate(&stream);
  for (int each = 0; each < 2; each++) {
    CUmodule module;
    cuModuleLoad(&module, each ? "scalar.cubin" : "tensor.cubin"); cuModuleGetFunction(&multiply[each], module, "multiply");
  }
  auto launch = [&](int each) { cuLaunchKernel(multiply[each], 8, 1, 1, 32, 1, 1, 0, stream, arguments, nullptr); };
  warm_up<<<1, 32, 0, stream>>>(out);

  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  nvtxRangePushA("captured"); launch(1); launch(0); nvtxRangePop();
  cudaStreamEndCapture(stream, &graphs[0]);
  cudaGraphCreate(&graphs[1], 0);
  CUgraphNode nodes[2];
  for (int each = 0; each < 2; each++) {
    CUDA_KERNEL_NODE_PARAMS node = {multiply[each], 8, 1, 1, 32, 1, 1, 0, arguments};
    cuGraphAddKernelNode(&nodes[each], graphs[1], each ? nodes : nullptr, each, &node);
  }
  for (int each = 0; each < 2; each++) cudaGraphInstantiate(&replays[each], graphs[each], 0);

  cudaProfilerStart();
  nvtxRangePushA("step");
  nvtxRangePushA("layer"); product<<<4, 32, 0, stream>>>(in, out, steps); scale<2><<<4, 256, 0, stream>>>(out); nvtxRangePop();
  launch(0); launch(1);
  cudaGraphLaunch(replays[0], stream); cudaGraphLaunch(replays[1], stream);
  nvtxRangePop();
  cudaProfilerStop();
  warm_up<<<1, 32, 0, stream>>>(out);
  puts(cudaGetErrorString(cudaDeviceSynchronize()));
}
#endif
