"""Passes GPU arrays to mpi4py as CuPy and Numba do, by __cuda_array_interface__."""

import array
import ctypes
from collections.abc import Iterable

from mpi4py import MPI  # type: ignore

world = MPI.COMM_WORLD
world.allreduce(1)
cuda = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    assert getattr(cuda, name)(*arguments) == 0, name


class DeviceArray:
    def __init__(self, values: Iterable[int]) -> None:
        self.host = array.array("i", values)
        self.address, self.size = ctypes.c_void_p(), ctypes.c_size_t(4 * len(self.host))
        call("cuMemAlloc_v2", ctypes.byref(self.address), self.size)
        call("cuMemcpy", self.address, ctypes.c_void_p(self.host.buffer_info()[0]), self.size)
        call("cuCtxSynchronize")
        self.__cuda_array_interface__ = {"shape": (len(self.host),), "typestr": "<i4", "version": 3,
                                         "data": (self.address.value, False)}

    def values(self) -> list[int]:
        call("cuMemcpy", ctypes.c_void_p(self.host.buffer_info()[0]), self.address, self.size)
        return self.host.tolist()


context = ctypes.c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
other = 1 - world.rank
for count in (3, 200_000):
    own, got = DeviceArray(range(world.rank, world.rank + count)), DeviceArray([0] * count)
    world.Sendrecv(own, other, recvbuf=got)
    assert got.values() == list(range(other, other + count))
    world.Allreduce(own, got)
    assert got.values() == list(range(1, 2 * count, 2))
    world.Ibcast(own, 1).Wait()
    assert own.values() == list(range(1, 1 + count))
print("done")
