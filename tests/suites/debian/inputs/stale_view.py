# The interpreter itself reads a block through a view: once while it is live, and once after.
import ctypes

libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.c_void_p
block = libc.calloc(40, 1)
view = memoryview((ctypes.c_char * 40).from_address(block)).cast("B")
print(view[3], flush=True)
libc.free(ctypes.c_void_p(block))
print(view[3])
