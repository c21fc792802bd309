"""Calls a broad part of cupyx.scipy, and prints a digest of each result.

Run it once plainly and once under `safeview run`, with `include-modules = ["*", "cupy", "cupyx"]`.
The digests must be equal. Arguments, if any, name the parts to run.
"""

import hashlib
import sys
import warnings

import cupy as cp
import numpy as np
from cupyx.scipy import interpolate, ndimage, signal, sparse, spatial, special

rng = np.random.default_rng(0)


def random(*shape, dtype="f8"):
    return cp.asarray(rng.random(shape).astype(dtype))


def ndimage_calls():
    for image in (random(37, 29, dtype="f4"), random(9, 14, 22)[:, ::-1, ::2]):
        mask, box = image > 0.6, cp.ones((3,) * image.ndim)
        for mode in ("reflect", "constant", "wrap"):
            yield ndimage.correlate, image, box, dict(mode=mode)
            yield ndimage.median_filter, image, 3, dict(mode=mode)
            yield ndimage.shift, image, 1.3, dict(mode=mode, order=3)
        for name in ("gaussian_filter", "uniform_filter", "minimum_filter", "grey_dilation"):
            yield getattr(ndimage, name), image, 3
        for name in ("sobel", "laplace", "spline_filter", "center_of_mass", "variance"):
            yield getattr(ndimage, name), image
        for name in ("binary_erosion", "binary_fill_holes", "label", "distance_transform_edt"):
            yield getattr(ndimage, name), mask
        yield ndimage.rank_filter, image, 7, 5
        yield ndimage.zoom, image, 1.7, dict(order=1)
        yield ndimage.rotate, image, 20.0
        yield ndimage.map_coordinates, image, 12 * random(image.ndim, 50), dict(order=2)
        yield ndimage.fourier_gaussian, image.astype("c16"), 2
        yield ndimage.histogram, image, 0.0, 1.0, 7
        yield ndimage.maximum, image, mask.astype("i4"), cp.arange(2)


def signal_calls():
    x, image = random(500), random(31, 26)
    b, a = cp.array([0.2, 0.3, 0.1]), cp.array([1.0, -0.4, 0.1])
    sections = cp.concatenate([b, a])[None].repeat(2, 0)
    for mode in ("full", "same", "valid"):
        yield signal.convolve2d, image, random(4, 5), dict(mode=mode)
        yield signal.correlate, x, b, dict(mode=mode, method="direct")
    for name in ("lfilter", "filtfilt"):
        yield getattr(signal, name), b, a, x
    for name in ("sosfilt", "sosfiltfilt"):
        yield getattr(signal, name), sections, image.T.copy()
    for name in ("medfilt", "medfilt2d", "wiener", "argrelmax", "cspline2d"):
        yield getattr(signal, name), image
    for name in ("cspline1d", "qspline1d", "hilbert", "detrend", "welch"):
        yield getattr(signal, name), x
    yield signal.upfirdn, b, x, 3, 2
    yield signal.upfirdn, b, image, 2, 3
    yield signal.resample_poly, x, 3, 2
    yield signal.find_peaks, x, dict(prominence=0.1, width=1, distance=3)
    yield signal.savgol_filter, x, 7, 2, dict(mode="mirror")
    yield signal.sepfir2d, image, b, b
    yield signal.symiirorder1, x, 0.5, 0.1
    yield signal.symiirorder2, x, 0.3, 0.2
    yield signal.lombscargle, cp.arange(500.0), x, random(40) + 0.1
    yield signal.chirp, x, 1.0, 1.0, 9.0
    yield signal.sawtooth, x
    yield signal.max_len_seq, 6
    yield signal.firwin, 21, 0.3
    for name in ("hamming", "blackmanharris", "bohman", "parzen", "tukey", "triang"):
        yield getattr(signal.windows, name), 33


def sparse_calls():
    dense = random(40, 33) * (random(40, 33) > 0.8)
    rows = cp.array([3, 1, 39, 3])
    for operation in (
        lambda m: m.toarray(),
        lambda m: m[rows],
        lambda m: m[:, rows % 33],
        lambda m: m[2:30:3, 5:20],
        lambda m: m[rows, rows % 33],
        lambda m: m.multiply(m),
        lambda m: m.multiply(dense),
        lambda m: m.maximum(2 * m),
        lambda m: m > 0.5,
        lambda m: m.max(axis=1),
        lambda m: m.argmin(axis=0),
        lambda m: m.diagonal(2),
        lambda m: m.sum(axis=0),
        lambda m: m @ m.T,
        lambda m: sparse.kron(m, m[:3, :3]),
        lambda m: sparse.vstack([m, m]),
        lambda m: sparse.tril(m),
        lambda m: m.tocoo().tocsc(),
    ):
        yield (lambda d, operation=operation: operation(sparse.csr_matrix(d))), dense
    yield (lambda d: sparse.diags([d[0], d[1, 1:]], [0, 1]).tocsc()), dense


def interpolate_calls():
    x, y, at = cp.linspace(0, 1, 25), random(25, 2), 1.2 * random(90) - 0.1
    knots, points = cp.linspace(-0.2, 1.2, 29), random(60, 2)

    def evaluated(name, *args, at=at):
        return lambda: getattr(interpolate, name)(*args)(at)

    for name in ("PchipInterpolator", "Akima1DInterpolator", "CubicSpline", "make_interp_spline"):
        yield (evaluated(name, x, y),)
    yield (evaluated("BarycentricInterpolator", x[::4], y[::4]),)
    yield (evaluated("BSpline", knots, y, 3),)
    yield (evaluated("PPoly", random(4, 24), x),)
    yield (evaluated("BPoly", random(4, 24), x),)
    yield (evaluated("RegularGridInterpolator", (x, x), random(25, 25), at=points),)
    yield (evaluated("NdBSpline", (knots, knots), random(25, 25), 3, at=points),)
    yield (evaluated("NdPPoly", random(2, 3, 24, 24), (x, x), at=points),)
    for name in ("RBFInterpolator", "LinearNDInterpolator", "NearestNDInterpolator"):
        yield (evaluated(name, points, random(60), at=random(30, 2)),)
    yield (evaluated("CloughTocher2DInterpolator", points, random(60), at=random(30, 2)),)
    yield (lambda: interpolate.PPoly(y[:4, :1].repeat(24, 1), x).integrate(0.1, 0.8),)
    yield (lambda: interpolate.BSpline(knots, y, 3).antiderivative()(at),)


def spatial_calls():
    points, others = random(200, 3), random(40, 3)
    yield (lambda: spatial.KDTree(points).query(others, k=3),)
    yield (lambda: spatial.KDTree(points).query_ball_point(others, 0.2, return_length=True),)
    yield (lambda: spatial.KDTree(points, boxsize=1.0).query(others),)
    yield (lambda: len(spatial.Delaunay(points[:, :2].copy()).simplices),)
    yield (lambda: spatial.Delaunay(points[:, :2].copy()).find_simplex(others[:, :2].copy()) < 0,)


def core_calls():
    x, whole = random(19, 35), cp.asarray(rng.integers(0, 19, (35, 19)))
    for name in ("cumsum", "sum", "argmax", "std", "sort", "nonzero", "tan", "flip", "median"):
        yield getattr(cp, name), x[:, ::2]
    for name in ("gammaln", "erfinv", "j0", "digamma", "exp1"):
        yield getattr(special, name), x
    yield cp.take, x, whole, 0
    yield cp.bincount, whole.ravel()
    yield cp.matmul, whole, whole.T
    yield cp.partition, random(900), 5
    yield cp.concatenate, [x] * 12
    yield cp.searchsorted, cp.arange(19.0), x
    yield cp.pad, x, 3, "reflect"


def digest(result):
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return "".join(map(digest, result))
    array = cp.asnumpy(result.toarray() if sparse.issparse(result) else result)
    # Atomic sums come in any order, so the last digits may differ between two plain runs.
    rounded = (
        array.round(4 if array.dtype == "f4" else 9) + 0 if array.dtype.kind in "fc" else array
    )
    return hashlib.sha256(rounded.tobytes()).hexdigest()[:6]


def main():
    warnings.simplefilter("ignore")
    parts = ["ndimage", "signal", "sparse", "interpolate", "spatial", "core"]
    for part in sys.argv[1:] or parts:
        for number, (function, *args) in enumerate(globals()[f"{part}_calls"]()):
            keywords = args.pop() if args and isinstance(args[-1], dict) else {}
            try:
                outcome = digest(function(*args, **keywords))
            except Exception as error:
                outcome = f"raises {type(error).__name__}: {str(error).partition(chr(10))[0]:.100}"
            print(part, number, function.__name__, outcome, flush=True)


if __name__ == "__main__":
    main()
