"""Reading perflog files: a module for each line shape, and a parser that tells them apart."""

from perflog._reading.parser import Parser, Rejected
from perflog._reading.stream import read, read_stream, without_title

__all__ = ["Parser", "Rejected", "read", "read_stream", "without_title"]
