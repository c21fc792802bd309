// The kernels of field_kernels.py in CUDA C++. Each has the same launch shape, and takes the
// Workload's `args` and then its `sizes`.
#define GX (blockIdx.x * blockDim.x + threadIdx.x)
#define GY (blockIdx.y * blockDim.y + threadIdx.y)
#define GRID_SIZE (gridDim.x * blockDim.x)
constexpr int DIRECTIONS = 9, CELL_PARTS = 16, MAX_QUERY = 128, MAX_NODES = 64, MAX_WINDOW = 49;

__device__ float separation(const float* a, const float* b, const float* box, float* delta) {
  float squared = 0;
  for (int k = 0; k < 3; k++) {
    delta[k] = a[k] - b[k];
    if (delta[k] > 0.5f * box[k]) delta[k] -= box[k];
    else if (delta[k] < -0.5f * box[k]) delta[k] += box[k];
    squared += delta[k] * delta[k];
  }
  return squared;
}

__device__ int cell_and_share(float position, float inverse_step, int* share) {
  float scaled = position * inverse_step, cell = floorf(scaled);
  *share = (int)((scaled - cell) * CELL_PARTS);
  return (int)cell;
}

// g * a + h * b, for complex numbers.
__device__ float2 combine(float2 g, float2 a, float2 h, float2 b) {
  return make_float2(g.x * a.x - g.y * a.y + h.x * b.x - h.y * b.y,
                     g.x * a.y + g.y * a.x + h.x * b.y + h.y * b.x);
}

__device__ float horn_slope(const float* top, int pitch, float cell_size) {
  const float *middle = top + pitch, *bottom = middle + pitch;
  float run = 8 * cell_size;
  float east = (top[2] + 2 * middle[2] + bottom[2] - top[0] - 2 * middle[0] - bottom[0]) / run;
  float south = (bottom[0] + 2 * bottom[1] + bottom[2] - top[0] - 2 * top[1] - top[2]) / run;
  return atanf(sqrtf(east * east + south * south));
}

extern "C" {

__global__ void matrix_profile(int i, const double* series, int m, const double* previous,
                               const double* first, const double* mean, const double* deviation,
                               int exclusion, double* out, int n) {
  for (int j = GX; j < n; j += GRID_SIZE) {
    double product = j == 0 ? first[i]
                            : previous[j - 1] - series[i - 1] * series[j - 1] +
                                  series[i + m - 1] * series[j + m - 1];
    double correlation = (product - m * mean[i] * mean[j]) / (m * deviation[i] * deviation[j]);
    double squared = 2 * m * (1 - fmin(correlation, 1.0));
    if (max(0, i - exclusion) <= j && j <= i + exclusion) squared = 1e30;
    out[j] = product;
    out[n + j] = squared;
  }
}

__global__ void lennard_jones(const float* position, const int* neighbours, const float* box,
                              float cutoff, float* force, int n, int pitch) {
  int i = GX;
  if (i >= n) return;
  float delta[3], total[3] = {0, 0, 0};
  const int* list = neighbours + i * pitch;
  for (int slot = 0, count = list[pitch - 1]; slot < count; slot++) {
    float squared = separation(position + 3 * i, position + 3 * list[slot], box, delta);
    if (squared < cutoff * cutoff) {
      float inverse2 = 1 / squared, inverse6 = inverse2 * inverse2 * inverse2;
      float strength = inverse2 * inverse6 * (inverse6 - 0.5f);
      for (int k = 0; k < 3; k++) total[k] += strength * delta[k];
    }
  }
  for (int k = 0; k < 3; k++) force[3 * i + k] = total[k];
}

__global__ void backproject(const float* sinogram, const float* cosines, const float* sines,
                            int views, int detectors, float spacing, float* image, int ny, int nx) {
  int ix = GX, iy = GY;
  if (ix >= nx || iy >= ny) return;
  float x = (ix - 0.5f * nx) / spacing, y = (iy - 0.5f * ny) / spacing, total = 0;
  for (int view = 0; view < views; view++) {
    float u = x * cosines[view] + y * sines[view] + 0.5f * detectors;
    int left = (int)floorf(u);
    if (left >= 0 && left < detectors - 1) {
      float weight = u - left;
      total += (1 - weight) * sinogram[view * detectors + left];
      total += weight * sinogram[view * detectors + left + 1];
    }
  }
  image[iy * nx + ix] = total;
}

__global__ void lattice_boltzmann(const float* f, const unsigned char* solid, const int* c,
                                  const float* weights, const int* opposite, float omega, int nx,
                                  int ny, float* out) {
  int x = GX, y = GY;
  if (x >= nx || y >= ny) return;
  float cell[DIRECTIONS], density = 0, ux = 0, uy = 0;
  for (int q = 0; q < DIRECTIONS; q++) {
    int from_x = (x - c[2 * q] + nx) % nx, from_y = (y - c[2 * q + 1] + ny) % ny;
    if (solid[from_y * nx + from_x]) cell[q] = f[(opposite[q] * ny + y) * nx + x];
    else cell[q] = f[(q * ny + from_y) * nx + from_x];
    density += cell[q];
    ux += c[2 * q] * cell[q];
    uy += c[2 * q + 1] * cell[q];
  }
  ux /= density;
  uy /= density;
  float at_rest = 1 - 1.5f * (ux * ux + uy * uy);
  for (int q = 0; q < DIRECTIONS; q++) {
    float cu = 3 * (c[2 * q] * ux + c[2 * q + 1] * uy);
    float equilibrium = weights[q] * density * (at_rest + cu + 0.5f * cu * cu);
    out[(q * ny + y) * nx + x] = cell[q] + omega * (equilibrium - cell[q]);
  }
}

__global__ void deposit_charge(const float* x, const float* y, const int* charge,
                               float inverse_step, int nx, int ny, int* rho, int n) {
  int p = GX, right, up;
  if (p >= n) return;
  int i = cell_and_share(x[p], inverse_step, &right), j = cell_and_share(y[p], inverse_step, &up);
  int left = CELL_PARTS - right, down = CELL_PARTS - up;
  int next_i = (i + 1) % nx, next_j = (j + 1) % ny, q = charge[p];
  atomicAdd(&rho[j * nx + i], q * left * down);
  atomicAdd(&rho[j * nx + next_i], q * right * down);
  atomicAdd(&rho[next_j * nx + i], q * left * up);
  atomicAdd(&rho[next_j * nx + next_i], q * right * up);
}

__global__ void smith_waterman(const unsigned char* queries, const unsigned char* targets,
                               const int* substitution, int gap, int* scores, int rows, int cols,
                               int letters) {
  __shared__ int diagonals[3][MAX_QUERY + 1];
  int pair = blockIdx.x, t = threadIdx.x, i = t + 1, best = 0;
  const unsigned char *query = queries + pair * rows, *target = targets + pair * cols;
  for (int k = 0; k < 3; k++) {
    diagonals[k][t + 1] = 0;
    if (t == 0) diagonals[k][0] = 0;
  }
  __syncthreads();
  for (int d = 2; d <= rows + cols; d++) {
    int j = d - i;
    if (i <= rows && j >= 1 && j <= cols) {
      int now = d % 3, last = (d - 1) % 3, older = (d - 2) % 3;
      int match = substitution[query[i - 1] * letters + target[j - 1]];
      int gapped = max(diagonals[last][i - 1], diagonals[last][i]) - gap;
      int score = max(max(diagonals[older][i - 1] + match, gapped), 0);
      diagonals[now][i] = score;
      best = max(best, score);
    }
    __syncthreads();
  }
  atomicMax(&scores[pair], best);
}

__global__ void binomial_tree(const float* options, int steps, float up, float up_weight,
                              float down_weight, float* prices, int n) {
  int i = GX;
  if (i >= n) return;
  float values[MAX_NODES];
  float lowest = options[2 * i], strike = options[2 * i + 1], two_rises = up * up;
  for (int step = 0; step < steps; step++) lowest /= up;
  float spot = lowest;
  for (int node = 0; node <= steps; node++, spot *= two_rises)
    values[node] = fmaxf(strike - spot, 0);
  for (int step = steps - 1; step >= 0; step--) {
    spot = lowest *= up;
    for (int node = 0; node <= step; node++, spot *= two_rises) {
      float held = up_weight * values[node + 1] + down_weight * values[node];
      values[node] = fmaxf(held, strike - spot);
    }
  }
  prices[i] = values[0];
}

__global__ void triangle_count(const int* offsets, const int* edges, int vertices, int* counts) {
  for (int u = GX; u < vertices; u += GRID_SIZE) {
    int found = 0, end = offsets[u + 1];
    for (int edge = offsets[u]; edge < end; edge++) {
      int v = edges[edge], a = edge + 1, b = offsets[v], b_end = offsets[v + 1];
      while (a < end && b < b_end) {
        int mine = edges[a], theirs = edges[b];
        if (mine == theirs) found++;
        if (mine <= theirs) a++;
        if (theirs <= mine) b++;
      }
    }
    counts[u] = found;
  }
}

__global__ void median_filter(const float* image, int radius, float* out, int height, int width) {
  int x = GX, y = GY, count = 0;
  if (x >= width || y >= height) return;
  float window[MAX_WINDOW];
  for (int dy = -radius; dy <= radius; dy++)
    for (int dx = -radius; dx <= radius; dx++) {
      float value = image[min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
      int at = count++;
      for (; at > 0 && window[at - 1] > value; at--) window[at] = window[at - 1];
      window[at] = value;
    }
  out[y * width + x] = window[count / 2];
}

__global__ void quantum_gate(const float2* state, const float2* gate, int target, int control,
                             int pairs, float2* out) {
  int g = GX;
  if (g >= pairs) return;
  int bit = 1 << target, zero = ((g >> target) << (target + 1)) | (g & (bit - 1)), one = zero | bit;
  float2 a = state[zero], b = state[one];
  if ((zero >> control) & 1) {
    out[zero] = combine(gate[0], a, gate[1], b);
    out[one] = combine(gate[2], a, gate[3], b);
  } else {
    out[zero] = a;
    out[one] = b;
  }
}

__global__ void max_pool(const float* x, int height, int width, int out_height, int out_width,
                         int size, int stride, int padding, float* out, int n) {
  for (int index = GX; index < n; index += GRID_SIZE) {
    int column = index % out_width, row = index / out_width % out_height;
    int plane = index / (out_width * out_height);
    int top = row * stride - padding, left = column * stride - padding;
    float best = -1e30f;
    for (int h = max(top, 0); h < min(top + size, height); h++)
      for (int w = max(left, 0); w < min(left + size, width); w++)
        best = fmaxf(best, x[(plane * height + h) * width + w]);
    out[index] = best;
  }
}

__global__ void terrain_slope(const float* elevation, float cell_size, float* out, int rows,
                              int cols) {
  int j = GX, i = GY;
  if (i >= 1 && i + 1 < rows && j >= 1 && j + 1 < cols)
    out[i * cols + j] = horn_slope(elevation + (i - 1) * cols + j - 1, cols, cell_size);
}
}
