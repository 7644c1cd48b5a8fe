// The kernels of ../../src/reuse.cu, with the little of CUDA that they use.
#define __global__ __attribute__((global))
#define __device__ static __attribute__((device, always_inline)) inline
#define __shared__ __attribute__((shared))
#define AXES(x, y, z) Axes{__builtin_amdgcn_##x(), __builtin_amdgcn_##y(), __builtin_amdgcn_##z()}
#define threadIdx AXES(workitem_id_x, workitem_id_y, workitem_id_z)
#define blockIdx AXES(workgroup_id_x, workgroup_id_y, workgroup_id_z)
#define blockDim AXES(workgroup_size_x, workgroup_size_y, workgroup_size_z)
#define gridDim AXES(grid_size_x, grid_size_y, grid_size_z)
#define __syncthreads __builtin_amdgcn_s_barrier
#define atomicAdd(sum, value) __hip_atomic_fetch_add(sum, value, __ATOMIC_RELAXED, 4)

using size_t = unsigned long;
struct Axes { unsigned x, y, z; };

__device__ float __shfl_xor_sync(unsigned, float value, int step) {
  int moved = __builtin_amdgcn_ds_bpermute(4 * (threadIdx.x ^ step), __builtin_bit_cast(int, value));
  return __builtin_bit_cast(float, moved);
}

#include "../../src/reuse.cu"
