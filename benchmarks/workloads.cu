// The kernels of workloads.py in CUDA C++. Each has the same launch shape, and takes the Workload's
// `args` and then its `sizes`.
#define GX (blockIdx.x * blockDim.x + threadIdx.x)
#define GY (blockIdx.y * blockDim.y + threadIdx.y)
extern "C" {

__global__ void saxpy(const float* x, const float* y, float* out, int n) {
  int i = GX;
  if (i < n) out[i] = 2 * x[i] + y[i];
}

__global__ void gather(const float* source, const int* where, float* out, int n) {
  int i = GX;
  if (i < n) out[i] = source[where[i]];
}

__global__ void stencil(const float* u, float* out, int rows, int cols) {
  int x = GX, y = GY, at = y * cols + x;
  if (0 < y && y < rows - 1 && 0 < x && x < cols - 1)
    out[at] = u[at - cols] + u[at + cols] + u[at - 1] + u[at + 1] - 4 * u[at];
}

__global__ void histogram(const int* keys, int* bins, int n) {
  for (int i = GX; i < n; i += gridDim.x * blockDim.x) atomicAdd(bins + keys[i], 1);
}

__global__ void spmv(const int* offsets, const int* columns, const float* values, const float* x,
                     float* out, int n) {
  int row = GX;
  if (row >= n) return;
  float total = 0;
  for (int k = offsets[row]; k < offsets[row + 1]; k++) total += values[k] * x[columns[k]];
  out[row] = total;
}

__global__ void matmul(const float* a, const float* b, float* out, int rows, int n) {
  int col = GX, row = GY;
  if (row >= rows || col >= n) return;
  float total = 0;
  for (int k = 0; k < n; k++) total += a[row * n + k] * b[k * n + col];
  out[row * n + col] = total;
}

__global__ void tiled_matmul(const float* a, const float* b, float* out, int, int n) {
  __shared__ float tile_a[16][16], tile_b[16][16];
  int col = GX, row = GY, tx = threadIdx.x, ty = threadIdx.y;
  float total = 0;
  for (int t = 0; t < n / 16; t++) {
    tile_a[ty][tx] = a[row * n + t * 16 + tx];
    tile_b[ty][tx] = b[(t * 16 + ty) * n + col];
    __syncthreads();
    for (int k = 0; k < 16; k++) total += tile_a[ty][k] * tile_b[k][tx];
    __syncthreads();
  }
  out[row * n + col] = total;
}

__global__ void nbody(const float* position, float* out, int n) {
  __shared__ float tile[256][3];
  int i = GX, t = threadIdx.x;
  float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2], energy = 0;
  for (int start = 0; start < n; start += 256) {
    for (int axis = 0; axis < 3; axis++) tile[t][axis] = position[3 * (start + t) + axis];
    __syncthreads();
    for (int j = 0; j < blockDim.x; j++) {
      float dx = tile[j][0] - x, dy = tile[j][1] - y, dz = tile[j][2] - z;
      energy += rsqrtf(dx * dx + dy * dy + dz * dz + 1e-3f);
    }
    __syncthreads();
  }
  out[i] = energy;
}

__global__ void reduction(const float* values, float* out, int n) {
  __shared__ float partial[256];
  int t = threadIdx.x;
  float total = 0;
  for (int i = GX; i < n; i += gridDim.x * blockDim.x) total += values[i];
  partial[t] = total;
  for (int width = blockDim.x / 2; width > 0; width /= 2) {
    __syncthreads();
    if (t < width) partial[t] += partial[t + width];
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

__global__ void transpose(const float* a, float* out, int rows, int cols) {
  __shared__ float tile[32][33];
  int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = a[(top + ty + j) * cols + left + tx];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(left + ty + j) * rows + top + tx] = tile[tx][ty + j];
}

__global__ void binary_search(const float* ordered, const float* wanted, int* out, int length,
                              int n) {
  int i = GX;
  if (i >= n) return;
  float key = wanted[i];
  int low = 0, high = length;
  while (low < high) {
    int middle = (low + high) >> 1;
    if (ordered[middle] < key) low = middle + 1;
    else high = middle;
  }
  out[i] = low;
}

__global__ void tetrahedra(const int* corners, const float* position, float* force, int n) {
  int t = GX;
  if (t >= n) return;
  int a = corners[4 * t], b = corners[4 * t + 1], c = corners[4 * t + 2], d = corners[4 * t + 3];
  for (int axis = 0; axis < 3; axis++) {
    float total = position[3 * a + axis] + position[3 * b + axis] + position[3 * c + axis] +
                  position[3 * d + axis];
    for (int corner = 0; corner < 4; corner++) {
      int at = 3 * corners[4 * t + corner] + axis;
      atomicAdd(force + at, total - 4 * position[at]);
    }
  }
}

__global__ void laplace3d(const double* u, double* out, int n) {
  int k = GX, j = GY, i = blockIdx.z * blockDim.z + threadIdx.z, at = (i * n + j) * n + k;
  if (i >= 1 && i < n - 1 && j >= 1 && j < n - 1 && k >= 1 && k < n - 1)
    out[at] = u[at - n * n] + u[at + n * n] + u[at - n] + u[at + n] + u[at - 1] + u[at + 1] - 6 * u[at];
}

__global__ void convolve(const float* image, const float* mask, float* out, int n) {
  int x = GX, y = GY; if (x >= n || y >= n) return;
  float total = 0;
  for (int dy = 0; dy < 7; dy++) for (int dx = 0; dx < 7; dx++) {
    int row = y + dy - 3, col = x + dx - 3;
    if (row >= 0 && row < n && col >= 0 && col < n) total += mask[dy * 7 + dx] * image[row * n + col];
  }
  out[y * n + x] = total;
}

__global__ void kmeans(const float* points, const float* centres, float* out, int n) {
  int i = GX; if (i >= n) return;
  float best = 1e30f;
  for (int c = 0; c < 64; c++) {
    float total = 0;
    for (int d = 0; d < 8; d++) { float e = points[8 * i + d] - centres[8 * c + d]; total += e * e; }
    best = fminf(best, total);
  }
  out[i] = best;
}

__global__ void bitonic(const float* keys, float* out) {
  __shared__ float tile[1024]; int t = threadIdx.x;
  tile[t] = keys[GX]; __syncthreads();
  for (int k = 2; k <= 1024; k <<= 1) for (int j = k >> 1; j > 0; j >>= 1) {
    int other = t ^ j;
    if (other > t && ((t & k) == 0) == (tile[t] > tile[other])) { float s = tile[t]; tile[t] = tile[other]; tile[other] = s; }
    __syncthreads();
  }
  out[GX] = tile[t];
}
}
