"""A step of a mass-spring simulation whose springs tear, with every access checked."""

import math

import numpy as np

import safeview as sv
from safeview import thrust

STIFFNESS, REST_LENGTH, TEARS_AT, DT = 40.0, 1.0, 1.4, 0.01


@sv.KernelLabel()
def add_spring_forces(springs, x, force):
    """Gathers the ends of each spring, and scatters its force to them."""

    def pull(s):
        a, b = springs[s]
        scale = STIFFNESS * (1 - REST_LENGTH / distance(x[a], x[b]))
        for axis in range(3):
            component = scale * (x[b, axis] - x[a, axis])
            force.atomic_add((a, axis), component)
            force.atomic_add((b, axis), -component)

    sv.for_each(len(springs), pull, sv.par_nosync)


@sv.KernelLabel()
def find_torn(springs, x, torn):
    """Appends with a counter. If the buffer proves too short, it grows, and the search reruns."""
    count = sv.DeviceVector(1, "int32")

    def test(s):
        a, b = springs[s]
        if distance(x[a], x[b]) > TEARS_AT:
            slot = count.atomic_add(0, 1)
            if slot < len(torn):
                torn[slot] = s

    torn.resize(torn.capacity)
    while True:
        thrust.fill(count, 0, policy=sv.par_nosync)
        sv.for_each(len(springs), test)
        found, room = int(count[0]), len(torn)
        torn.resize(found)
        if found <= room:
            return thrust.sort(torn)
        print(f"{found} springs tore, with room for {room}: growing")


def distance(p, q):
    return math.sqrt((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2)


def step(springs, x, v, torn):
    force = sv.DeviceVector(np.zeros(x.shape))
    add_spring_forces(springs, x, force)
    for target, rate in ((v, force), (x, v)):
        thrust.transform(target.ravel(), rate.ravel(), target.ravel(), lambda y, dy: y + DT * dy)
    find_torn(springs, x, torn)


def chain(n):
    """Masses along a line, with every tenth spring stretched."""
    x = np.zeros((n, 3))
    x[1:, 0] = np.cumsum(np.where(np.arange(n - 1) % 10 == 0, 1.5, 1.0))
    return np.column_stack([np.arange(n - 1), np.arange(1, n)]), x


if __name__ == "__main__":
    pairs, positions = chain(1000)
    springs = sv.DeviceBuffer(pairs, name="springs")
    x, v = sv.DeviceVector(positions), sv.DeviceVector(np.zeros_like(positions))
    torn = sv.DeviceBuffer(16, "int32", name="torn")
    step(springs, x, v, torn)
    energy = thrust.transform_reduce(v, lambda u: (u[0] ** 2 + u[1] ** 2 + u[2] ** 2) / 2)
    print(f"torn: {len(torn)}, starting with {torn[:3].tolist()}; kinetic energy: {energy:.4f}")
