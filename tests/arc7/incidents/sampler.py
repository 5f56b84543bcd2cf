"""Runs on the compute element: a sample every few seconds, with the time of each on a line."""

import sys
import time

from perflog.internal.config.load import load_config
from systemdata.recording import take_sample

if __name__ == "__main__":
    while True:
        print(started := time.time(), flush=True)
        take_sample(load_config())
        time.sleep(max(0, started + float(sys.argv[1]) - time.time()))
