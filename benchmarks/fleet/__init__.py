"""A simulated grid for the benchmarks: its hosts' files, and stores that hold them."""
