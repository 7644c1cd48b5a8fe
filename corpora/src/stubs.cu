// Kernels whose body needs sm_90a, with what libraries leave of one for sm_90. The last three are no stubs.
#include <cassert>
#include <cstdio>

#define KERNEL extern "C" __global__ void
#define ARGS float *out, unsigned long long tile, int passes

__device__ __forceinline__ void multiply(float (&d)[4], unsigned long long tile) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(tile));
#else
  printf("needs sm_90a\n");
  __brkpt();
#endif
}
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define WGMMA(text) asm volatile("wgmma." text ";" ::: "memory")
#define OR_ELSE(rest) product<false>(out, tile, passes)
#else
#define WGMMA(text)
#define OR_ELSE(rest) rest
#endif

template <bool rescales> __device__ __forceinline__ void product(ARGS) {
  float d[4] = {out[0], out[1], out[2], out[3]};
  _Pragma("unroll 1") for (int pass = 0; pass < passes; pass++) {
    WGMMA("fence.sync.aligned");
    multiply(d, tile + 4 * pass);
    if (rescales) d[1] *= passes;
    multiply(d, tile + 4 * pass + 2);
    WGMMA("commit_group.sync.aligned");
    WGMMA("wait_group.sync.aligned 0");
  }
  for (int i = 0; i < 4; i++) out[4 * threadIdx.x + i] += d[i];
}

KERNEL left_empty(ARGS) { OR_ELSE(); }
KERNEL left_trap(ARGS) { OR_ELSE(__trap()); }
KERNEL left_message(ARGS) { OR_ELSE(printf("needs sm_90a\n")); }
KERNEL left_assert(ARGS) { OR_ELSE(assert(false)); }
KERNEL left_hole(ARGS) { product<false>(out, tile, passes); }
KERNEL rescaling(ARGS) { product<true>(out, tile, passes); }

KERNEL checks_bounds(ARGS) {
  for (int i = threadIdx.x; i < passes; i += 32) {
    if (out[i] < 0) __trap();
    assert(out[i] < 1e9f);
    out[i] *= 2;
  }
}
KERNEL breaks_on_error(ARGS) {
  if (passes < 0) __brkpt();
  out[threadIdx.x] += 1;
}
KERNEL sleeps(ARGS) {
  for (long long start = clock64(); clock64() - start < passes;) {}
}
