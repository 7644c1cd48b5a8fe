// Sums of products that differ only in what they reuse. Each name starts with the kernel's `product`.
#define KERNEL extern "C" __global__ void
#define ARGS const float *__restrict__ a, const float *__restrict__ b, float *__restrict__ c, int m, int n, int k
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define Y (blockIdx.y * blockDim.y + threadIdx.y)
#define ROLLED _Pragma("unroll 1")

__device__ float warp_sum(float value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}
template <class Index> __device__ void one_result(ARGS, Index row, Index column) {
  float sum = 0;
  _Pragma("unroll 2") for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
  c[row * n + column] = sum;
}

KERNEL matrix_naive(ARGS) { one_result<int>(a, b, c, m, n, k, Y, X); }
KERNEL matrix_flat_index(ARGS) { one_result<int>(a, b, c, m, n, k, int(X) / n, int(X) % n); }
KERNEL matrix_flat_power_of_two(ARGS) { one_result<int>(a, b, c, m, n, k, X / 512, X % 512); }
KERNEL matrix_flat_constant(ARGS) { one_result<int>(a, b, c, m, n, k, X / 768, X % 768); }
KERNEL matrix_grid_stride(ARGS) {
  for (int at = X; at < m * n; at += gridDim.x * blockDim.x) one_result<int>(a, b, c, m, n, k, at / n, at % n);
}
KERNEL matrix_long_index(ARGS, size_t width) {
  size_t at = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  one_result<size_t>(a, b, c, m, n, k, at / width, at % width);
}
KERNEL matrix_block_for_each_row(ARGS) { one_result<int>(a, b, c, m, n, k, blockIdx.x, threadIdx.x); }
KERNEL matrix_thread_for_each_row(ARGS) {
  ROLLED for (int column = 0; column < n; column++) one_result<int>(a, b, c, m, n, k, X, column);
}
KERNEL matrix_batched(ARGS) {
  one_result<int>(a + blockIdx.z * m * k, b + blockIdx.z * k * n, c + blockIdx.z * m * n, m, n, k, Y, X);
}
KERNEL matrix_warp_for_each_result(ARGS) {
  float sum = 0;
  ROLLED for (int i = threadIdx.x; i < k; i += 32) sum += a[blockIdx.y * k + i] * b[blockIdx.x * k + i];
  c[blockIdx.y * n + blockIdx.x] = warp_sum(sum);
}
KERNEL matrix_convolution(ARGS) {
  float sum = 0;
  ROLLED for (int channel = 0; channel < k; channel++)
    for (int tap = 0; tap < 9; tap++)
      sum += a[(channel * m + Y + tap / 3) * n + X + tap % 3] * b[(blockIdx.z * k + channel) * 9 + tap];
  c[(blockIdx.z * m + Y) * n + X] = sum;
}

KERNEL vector_thread_for_each_row(ARGS) { one_result<int>(a, b, c, m, 1, k, X, 0); }
KERNEL vector_thread_for_each_column(ARGS) { one_result<int>(a, b, c, 1, n, k, 0, X); }
KERNEL vector_batched(ARGS) {
  one_result<int>(a + blockIdx.y * m * k, b + blockIdx.y * k, c + blockIdx.y * m, m, 1, k, X, 0);
}
KERNEL vector_warp_for_each_row(ARGS) {
  float sum = 0;
  ROLLED for (int i = threadIdx.x % 32; i < k; i += 32) sum += a[X / 32 * k + i] * b[i];
  c[X / 32] = warp_sum(sum);
}
KERNEL vector_staged(ARGS) {
  __shared__ float x[256];
  float sum = 0;
  ROLLED for (int start = 0; start < k; start += 256) {
    x[threadIdx.x] = b[start + threadIdx.x];
    __syncthreads();
    _Pragma("unroll 4") for (int i = 0; i < 256; i++) sum += a[(start + i) * m + X] * x[i];
    __syncthreads();
  }
  c[X] = sum;
}
KERNEL vector_depthwise(ARGS) {
  float sum = 0;
  ROLLED for (int y = 0; y < k; y++) ROLLED for (int x = 0; x < k; x++)
    sum += a[(blockIdx.z * m + Y + y) * n + X + x] * b[(blockIdx.z * k + y) * k + x];
  c[(blockIdx.z * m + Y) * n + X] = sum;
}
KERNEL vector_depthwise_tile(ARGS) {
  const float* image = a + (blockIdx.z * m + 4 * Y) * n + 4 * X;
  float sums[16] = {};
  _Pragma("unroll") for (int at = 0; at < 16; at++) _Pragma("unroll") for (int tap = 0; tap < 9; tap++)
    sums[at] += image[(at / 4 + tap / 3) * n + at % 4 + tap % 3] * b[blockIdx.z * 9 + tap];
  _Pragma("unroll") for (int at = 0; at < 16; at++) c[(blockIdx.z * m + 4 * Y + at / 4) * n + 4 * X + at % 4] = sums[at];
}

KERNEL none_dot(ARGS) {
  float sum = 0;
  ROLLED for (int i = X; i < k; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
  atomicAdd(c, warp_sum(sum));
}
KERNEL none_softmax_backward(ARGS) {
  float sum = 0;
  ROLLED for (int i = threadIdx.x; i < k; i += 32) sum += a[blockIdx.x * k + i] * b[blockIdx.x * k + i];
  sum = warp_sum(sum);
  ROLLED for (int i = threadIdx.x; i < k; i += 32)
    c[blockIdx.x * k + i] = a[blockIdx.x * k + i] * (b[blockIdx.x * k + i] - sum);
}
KERNEL none_norm_backward(ARGS, const float* __restrict__ gain) {
  float sum = 0, weighted = 0;
  const float *gradient = a + blockIdx.x * k, *x = b + blockIdx.x * k;
  ROLLED for (int i = threadIdx.x; i < k; i += 32) {
    sum += gradient[i] * gain[i];
    weighted += gradient[i] * gain[i] * x[i];
  }
  sum = warp_sum(sum), weighted = warp_sum(weighted);
  ROLLED for (int i = threadIdx.x; i < k; i += 32) c[blockIdx.x * k + i] = gradient[i] * gain[i] - sum - x[i] * weighted;
}
KERNEL none_gain_gradient(ARGS, const float* __restrict__ mean, const float* __restrict__ scale) {
  float sum = 0;
  ROLLED for (int row = 0; row < m; row++) sum += a[row * n + X] * (b[row * n + X] - mean[row]) * scale[row];
  c[X] = sum;
}
