"""Mount a file system that takes each question and never answers, until this program ends.

Once FUSE has handed a request over, not even SIGKILL frees the thread that asked.
"""

import ctypes
import os
import struct
import sys

INIT = 26


def serve(mountpoint):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(b"dead", mountpoint.encode(), b"fuse", ctypes.c_ulong(0), options) != 0:
        raise OSError(ctypes.get_errno(), "mount")
    while True:
        _, opcode, unique = struct.unpack_from("IIQ", os.read(device, 2**21))
        if opcode == INIT:
            reply = struct.pack("IIIIHHI", 7, 22, 0, 0, 1, 1, 4096)
            os.write(device, struct.pack("IiQ", 16 + len(reply), 0, unique) + reply)
            print("mounted", flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
