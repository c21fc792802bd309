"""Twelve correct kernels from twelve fields, which index as published code in each field does.

Each entry of FIELDS is `name -> build(scale)`, as in workloads.py.
"""

import math

from compiler import cuda, float32, int32
from workloads import Workload, blocks_for, floats, ints

DIRECTIONS = 9
CELL_PARTS = 16
MAX_QUERY = 128
DIAGONAL = MAX_QUERY + 1
MAX_NODES = 64
MAX_WINDOW = 49


def matrix_profile(i, series, m, previous, first, mean, deviation, exclusion, out):
    """One row of dot products and distances between windows, after STUMPY's matrix profile."""
    for j in range(cuda.grid(1), mean.shape[0], cuda.gridsize(1)):
        if j == 0:
            product = first[i]
        else:
            dropped = series[i - 1] * series[j - 1]
            product = previous[j - 1] - dropped + series[i + m - 1] * series[j + m - 1]
        correlation = (product - m * mean[i] * mean[j]) / (m * deviation[i] * deviation[j])
        squared = 2 * m * (1.0 - min(correlation, 1.0))
        if max(0, i - exclusion) <= j <= i + exclusion:
            squared = 1e30
        out[0, j] = product
        out[1, j] = squared


@cuda.jit(device=True)
def _separation(a, b, box, delta):
    squared = float32(0)
    for k in range(3):
        delta[k] = a[k] - b[k]
        if delta[k] > float32(0.5) * box[k]:
            delta[k] -= box[k]
        elif delta[k] < float32(-0.5) * box[k]:
            delta[k] += box[k]
        squared += delta[k] * delta[k]
    return squared


def lennard_jones(position, neighbours, box, cutoff, force):
    """Pair forces in a periodic box, after molecular dynamics codes with neighbour lists."""
    i = cuda.grid(1)
    if i >= position.shape[0]:
        return
    delta = cuda.local.array(3, float32)
    total = cuda.local.array(3, float32)
    for k in range(3):
        total[k] = 0
    last = neighbours.shape[1] - 1  # This column holds the number of neighbours.
    for slot in range(neighbours[i, last]):
        squared = _separation(position[i], position[neighbours[i, slot]], box, delta)
        if squared < float32(cutoff * cutoff):
            inverse2 = float32(1) / squared
            inverse6 = inverse2 * inverse2 * inverse2
            strength = inverse2 * inverse6 * (inverse6 - float32(0.5))
            for k in range(3):
                total[k] += strength * delta[k]
    for k in range(3):
        force[i, k] = total[k]


def backproject(sinogram, cosines, sines, views, detectors, spacing, image):
    """Smears interpolated views over an image, after parallel-beam tomography codes."""
    ix, iy = cuda.grid(2)
    ny, nx = image.shape
    if ix < nx and iy < ny:
        x, y = float32((ix - nx / 2) / spacing), float32((iy - ny / 2) / spacing)
        centre, total = float32(detectors / 2), float32(0)
        for view in range(views):
            u = x * cosines[view] + y * sines[view] + centre
            left = int32(math.floor(u))
            if 0 <= left < detectors - 1:
                weight = u - float32(left)
                total += (float32(1) - weight) * sinogram[view, left]
                total += weight * sinogram[view, left + 1]
        image[iy, ix] = total


def lattice_boltzmann(f, solid, c, weights, opposite, omega, nx, ny, out):
    """One step of streaming and collision with walls, after D2Q9 lattice Boltzmann solvers."""
    x, y = cuda.grid(2)
    if x >= nx or y >= ny:
        return
    cell = cuda.local.array(DIRECTIONS, float32)
    density, ux, uy = float32(0), float32(0), float32(0)
    for q in range(DIRECTIONS):
        from_x, from_y = (x - c[q, 0] + nx) % nx, (y - c[q, 1] + ny) % ny
        if solid[from_y, from_x]:
            cell[q] = f[opposite[q], y, x]
        else:
            cell[q] = f[q, from_y, from_x]
        density += cell[q]
        ux += float32(c[q, 0]) * cell[q]
        uy += float32(c[q, 1]) * cell[q]
    ux, uy = ux / density, uy / density
    at_rest = float32(1) - float32(1.5) * (ux * ux + uy * uy)
    for q in range(DIRECTIONS):
        cu = float32(3) * (float32(c[q, 0]) * ux + float32(c[q, 1]) * uy)
        equilibrium = weights[q] * density * (at_rest + cu + float32(0.5) * cu * cu)
        out[q, y, x] = cell[q] + float32(omega) * (equilibrium - cell[q])


@cuda.jit(device=True)
def _cell_and_share(position, inverse_step):
    """The share of the next cell is a whole number, so the order of the atomics does not matter."""
    scaled = position * inverse_step
    cell = math.floor(scaled)
    return int(cell), int((scaled - cell) * CELL_PARTS)


def deposit_charge(x, y, charge, inverse_step, nx, ny, rho):
    """Shares each charge among four periodic cells, after particle-in-cell plasma codes."""
    p = cuda.grid(1)
    if p < x.shape[0]:
        i, right = _cell_and_share(x[p], inverse_step)
        j, up = _cell_and_share(y[p], inverse_step)
        left, down = CELL_PARTS - right, CELL_PARTS - up
        next_i, next_j, q = (i + 1) % nx, (j + 1) % ny, charge[p]
        cuda.atomic.add(rho, (j, i), int32(q * left * down))
        cuda.atomic.add(rho, (j, next_i), int32(q * right * down))
        cuda.atomic.add(rho, (next_j, i), int32(q * left * up))
        cuda.atomic.add(rho, (next_j, next_i), int32(q * right * up))


def smith_waterman(queries, targets, substitution, gap, scores):
    """The best local alignment of each pair, after aligners that sweep the anti-diagonals."""
    diagonals = cuda.shared.array((3, DIAGONAL), int32)
    pair, t = cuda.blockIdx.x, cuda.threadIdx.x
    rows, cols = queries.shape[1], targets.shape[1]
    for k in range(3):
        diagonals[k, t + 1] = 0
        if t == 0:
            diagonals[k, 0] = 0
    cuda.syncthreads()
    i, best = t + 1, 0
    for d in range(2, rows + cols + 1):
        j = d - i
        if i <= rows and 1 <= j <= cols:
            now, last, older = d % 3, (d - 1) % 3, (d - 2) % 3
            match = substitution[queries[pair, i - 1], targets[pair, j - 1]]
            gapped = max(diagonals[last, i - 1], diagonals[last, i]) - gap
            score = max(max(diagonals[older, i - 1] + match, gapped), 0)
            diagonals[now, i] = score
            best = max(best, score)
        cuda.syncthreads()
    cuda.atomic.max(scores, pair, int32(best))


def binomial_tree(options, steps, up, up_weight, down_weight, prices):
    """Prices American puts by backward induction, after Cox-Ross-Rubinstein option pricers."""
    i = cuda.grid(1)
    if i >= options.shape[0]:
        return
    values = cuda.local.array(MAX_NODES, float32)
    lowest, strike = options[i, 0], options[i, 1]
    rise, two_rises = float32(up), float32(up) * float32(up)
    for _ in range(steps):
        lowest /= rise
    spot = lowest
    for node in range(steps + 1):
        values[node] = max(strike - spot, float32(0))
        spot *= two_rises
    for step in range(steps - 1, -1, -1):
        lowest *= rise
        spot = lowest
        for node in range(step + 1):
            held = float32(up_weight) * values[node + 1] + float32(down_weight) * values[node]
            values[node] = max(held, strike - spot)
            spot *= two_rises
    prices[i] = values[0]


def triangle_count(offsets, edges, vertices, counts):
    """Counts triangles by merging sorted adjacency lists, after graph analytics on CSR."""
    for u in range(cuda.grid(1), vertices, cuda.gridsize(1)):
        found, end = 0, offsets[u + 1]
        for edge in range(offsets[u], end):
            v = edges[edge]
            a, b, b_end = edge + 1, offsets[v], offsets[v + 1]
            while a < end and b < b_end:
                mine, theirs = edges[a], edges[b]
                if mine == theirs:
                    found += 1
                if mine <= theirs:
                    a += 1
                if theirs <= mine:
                    b += 1
        counts[u] = found


def median_filter(image, radius, out):
    """The median around each pixel, after image filters that clamp at the edge and sort."""
    x, y = cuda.grid(2)
    height, width = image.shape
    if x >= width or y >= height:
        return
    window = cuda.local.array(MAX_WINDOW, float32)
    count = 0
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            value = image[min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)]
            at = count
            while at > 0 and window[at - 1] > value:
                window[at] = window[at - 1]
                at -= 1
            window[at] = value
            count += 1
    out[y, x] = window[count // 2]


def quantum_gate(state, gate, target, control, pairs, out):
    """Applies a controlled one-qubit gate, after state-vector simulators such as Qibo."""
    g = cuda.grid(1)
    if g < pairs:
        bit = 1 << target
        zero = ((g >> target) << (target + 1)) | (g & (bit - 1))
        one = zero | bit
        a, b = state[zero], state[one]
        if (zero >> control) & 1:
            out[zero] = gate[0, 0] * a + gate[0, 1] * b
            out[one] = gate[1, 0] * a + gate[1, 1] * b
        else:
            out[zero] = a
            out[one] = b


def max_pool(x, height, width, out_height, out_width, size, stride, padding, out):
    """Max pooling of flat NCHW tensors, after the layers of small neural-network frameworks."""
    for index in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        column = index % out_width
        row = index // out_width % out_height
        plane = index // (out_width * out_height)
        top, left = row * stride - padding, column * stride - padding
        best = float32(-1e30)
        for h in range(max(top, 0), min(top + size, height)):
            for w in range(max(left, 0), min(left + size, width)):
                best = max(best, x[(plane * height + h) * width + w])
        out[index] = best


@cuda.jit(device=True)
def _horn_slope(z, cell_size):
    two, run = float32(2), float32(8) * cell_size
    east = (z[0, 2] + two * z[1, 2] + z[2, 2] - z[0, 0] - two * z[1, 0] - z[2, 0]) / run
    south = (z[2, 0] + two * z[2, 1] + z[2, 2] - z[0, 0] - two * z[0, 1] - z[0, 2]) / run
    return math.atan(math.sqrt(east * east + south * south))


def terrain_slope(elevation, cell_size, out):
    """The slope of each cell from a 3 by 3 slice, after raster tools such as xarray-spatial."""
    j, i = cuda.grid(2)
    if i - 1 >= 0 and i + 1 < out.shape[0] and j - 1 >= 0 and j + 1 < out.shape[1]:
        out[i, j] = _horn_slope(elevation[i - 1 : i + 2, j - 1 : j + 2], float32(cell_size))


def _tiles(width, height):
    return (blocks_for(width, 32), blocks_for(height, 8)), (32, 8)


def _matrix_profile(scale):
    n, m = int(30_000_000 * scale), 50
    series, out = floats(n + m - 1, dtype="float64"), floats(2, n, dtype="float64")
    noise, i = series[:n], n // 3
    previous, first, mean, deviation = 10 + noise, 11 + noise, 0.45 + noise / 10, 0.3 + noise / 10
    args = (i, series, m, previous, first, mean, deviation, m // 4, out)
    return Workload(matrix_profile, min(blocks_for(n, 512), 2112), 512, args, 8, (n,))


def _lennard_jones(scale):
    import cupy

    side = max(int(110 * scale ** (1 / 3)), 6)
    n, reach = side**3, range(-2, 3)
    atom = cupy.arange(n, dtype="int32")
    # A lattice, shaken in steps of 1/64. Distances are exact, so rounding cannot cross the cutoff.
    position = cupy.floor(floats(n, 3) * 8) / 64
    for axis in range(3):
        position[:, axis] += (atom // side**axis % side).astype("float32")
    near = [(x, y, z) for z in reach for y in reach for x in reach if 0 < x * x + y * y + z * z < 6]
    shifts = cupy.asarray([x + side * (y + side * z) for x, y, z in near] + [0], dtype="int32")
    neighbours = (atom[:, None] + shifts + n) % n
    neighbours[:, len(near)] = len(near) - ints(12, n)
    args = (position, neighbours, cupy.full(3, side, dtype="float32"), 2.25, floats(n, 3))
    return Workload(lennard_jones, blocks_for(n, 128), 128, args, 4, (n, len(near) + 1))


def _backproject(scale):
    import cupy

    n, views = int(1900 * scale**0.5), 180
    detectors = 3 * n // 2 + 4
    angles = cupy.arange(views, dtype="float32") * (math.pi / views)
    # Nearly flat, so that the rounding of a detector position hardly changes the sum.
    sinogram = 1 + floats(views, detectors) / 16
    args = (sinogram, cupy.cos(angles), cupy.sin(angles), views, detectors, 1.0, floats(n, n))
    return Workload(backproject, *_tiles(n, n), args, 6, (n, n))


def _lattice_boltzmann(scale):
    import cupy

    nx, ny = int(5000 * scale**0.5), int(3900 * scale**0.5)
    c = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    weights = cupy.asarray([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, dtype="float32")
    opposite = cupy.asarray([c.index((-x, -y)) for x, y in c], dtype="int32")
    f, solid = floats(DIRECTIONS, ny, nx), (floats(ny, nx) < 0.02).astype("uint8")
    f += 1
    tables = (cupy.asarray(c, dtype="int32"), weights, opposite)
    args = (f, solid, *tables, 1.25, nx, ny, floats(DIRECTIONS, ny, nx))
    return Workload(lattice_boltzmann, *_tiles(nx, ny), args, 8)


def _deposit_charge(scale):
    import cupy

    side, per_cell = int(2000 * scale**0.5), 10
    n = side * side * per_cell
    # The particles were sorted by cell, and have drifted since. A cell is 1/4 wide.
    home, drift = cupy.arange(n, dtype="int32") // per_cell, ints(3 * 64, 2 * n)
    x = ((home % side * 64 + drift[:n]) % (side * 64)).astype("float32") / 256
    y = ((home // side * 64 + drift[n:]) % (side * 64)).astype("float32") / 256
    args = (x, y, 1 + ints(3, n), 4.0, side, side, cupy.zeros((side, side), dtype="int32"))
    return Workload(deposit_charge, blocks_for(n, 256), 256, args, 6, (n,))


def _smith_waterman(scale):
    import cupy

    pairs, rows, cols, letters = max(int(16_000 * scale), 2), 120, 150, 20
    text = ints(letters, pairs * (rows + cols)).astype("uint8").reshape(pairs, rows + cols)
    substitution = 8 * cupy.eye(letters, dtype="int32") - ints(4, letters**2).reshape(letters, -1)
    args = (text[:, :rows].copy(), text[:, rows:].copy(), substitution, 2, ints(1, pairs))
    return Workload(smith_waterman, pairs, MAX_QUERY, args, 4, (rows, cols, letters))


def _binomial_tree(scale):
    n, steps, rate, volatility = int(500_000 * scale), 50, 0.03, 0.25
    up, growth = math.exp(volatility / steps**0.5), math.exp(rate / steps)
    chance = (growth - 1 / up) / (up - 1 / up)
    args = (1 + floats(n, 2) / 2, steps, up, chance / growth, (1 - chance) / growth, floats(n))
    return Workload(binomial_tree, blocks_for(n, 128), 128, args, 5, (n,))


def _triangle_count(scale):
    import cupy

    n, most = int(1_500_000 * scale), 24
    # Each vertex links to about half of 24 later ones, which are in rising order.
    later = 1 + 2 * cupy.arange(most, dtype="int32") + ints(2, n * most).reshape(n, most)
    later += cupy.arange(n, dtype="int32")[:, None]
    linked = (floats(n, most) < 0.5) & (later < n)
    offsets = cupy.zeros(n + 1, dtype="int32")
    offsets[1:] = cupy.cumsum(linked.sum(axis=1)).astype("int32")
    args = (offsets, later[linked], n, ints(1, n))
    return Workload(triangle_count, min(blocks_for(n, 256), 2112), 256, args, 3)


def _median_filter(scale):
    width, height = int(3000 * scale**0.5), int(2250 * scale**0.5)
    args = (floats(height, width), 2, floats(height, width))
    return Workload(median_filter, *_tiles(width, height), args, 2, (height, width))


def _quantum_gate(scale):
    qubits = 27 + math.floor(math.log2(scale))
    state, out = (floats(2 * 2**qubits).view("complex64") for _ in range(2))
    gate, pairs = floats(2, 4).view("complex64"), 2 ** (qubits - 1)
    args = (state, gate, qubits // 2, qubits - 2, pairs, out)
    return Workload(quantum_gate, blocks_for(pairs, 256), 256, args, 5)


def _max_pool(scale):
    planes, side, pooled = max(int(256 * 64 * scale), 2), 111, 56
    n = planes * pooled**2
    args = (floats(planes * side**2), side, side, pooled, pooled, 3, 2, 1, floats(n))
    return Workload(max_pool, min(blocks_for(n, 256), 4096), 256, args, 8, (n,))


def _terrain_slope(scale):
    n = int(10_812 * scale**0.5)
    args = (floats(n, n), 0.5, floats(n, n))
    return Workload(terrain_slope, *_tiles(n, n), args, 2, (n, n))


FIELDS = {
    "matrix_profile": _matrix_profile,
    "lennard_jones": _lennard_jones,
    "backproject": _backproject,
    "lattice_boltzmann": _lattice_boltzmann,
    "deposit_charge": _deposit_charge,
    "smith_waterman": _smith_waterman,
    "binomial_tree": _binomial_tree,
    "triangle_count": _triangle_count,
    "median_filter": _median_filter,
    "quantum_gate": _quantum_gate,
    "max_pool": _max_pool,
    "terrain_slope": _terrain_slope,
}
