"""`buffer[map[i]]`, where the map points past the buffer. The report names the right one."""

import safeview as sv

buffer = sv.DeviceVector([10.0, 20.0, 30.0, 40.0]).cviewer().name("buffer")
mapping = sv.DeviceVector([3, 1, 7, 0]).cviewer().name("map")
gathered = sv.DeviceVector(4).viewer().name("gathered")


def gather(i):
    gathered[i] = buffer[mapping[i]]


sv.for_each(len(mapping), gather)
