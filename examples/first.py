import safeview as sv

buffer = sv.DeviceVector(1000, dtype="int32")

with sv.KernelLabel("muda_thrust"):
    view = buffer.viewer().name("buffer")
    sv.for_each(1000, lambda i: view.store(i + 1, i), policy=sv.par_nosync)

sv.synchronize()
