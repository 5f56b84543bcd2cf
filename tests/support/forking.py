"""Starting our commands without paying for their imports, which took most of the tests' time.

One server for each program does the imports, and forks for each command. The fork is a process like
any other: a child of the test, with its own streams, directory, environment, signals and exit
status. Only its command line and environment as /proc shows them are the server's.

Run as a script, this file is that server. It may be on another Python than the tests.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
import threading

#: What each program's server imports. A command imports whatever else it needs by itself.
PRELOADED = {
    "perflog": ["perflog.internal.cli.program", "perflog.commands.show"],
    "systemdata": ["perflog.internal.cli.program", "psutil", "sqlite3", "systemdata.recording"],
    "perforator": ["perflog.internal.cli.program", "psutil", "asyncio", "perforator.publish"],
    "perfstore": ["perfstore.commands.records", "perfstore.client", "perfstore.server.ports"],
}
#: Variables that the loader, Python or an import reads once, so that a fork cannot change them.
_READ_AT_START = ("LD_", "PYTHON", "LANG", "LC_", "TZ", "SSL_", "OPENSSL_", "COVERAGE_")
_OPTIONS = {"stdin", "stdout", "stderr", "env", "text", "errors", "encoding"}
_PR_SET_CHILD_SUBREAPER = 36

_servers = {}
_lock = threading.Lock()


def _start_settings(environment):
    return {name: text for name, text in environment.items() if name.startswith(_READ_AT_START)}


_USUAL_SETTINGS = _start_settings(os.environ)
_USUAL_ENVIRONMENT = dict(os.environ)


def can_fork(options):
    """Whether a fork can honour these options of `Popen`."""
    environment = options.get("env", os.environ)
    return options.keys() <= _OPTIONS and _start_settings(environment) == _USUAL_SETTINGS


class Forked(subprocess.Popen):
    """`Popen` for `[PYTHON, "-m", PROGRAM, ...]`, with the options that `can_fork` allows."""

    def _execute_child(self, args, _executable, _preexec, _close, _passed, _cwd, env, *rest):
        pipes = rest[3:9]  # The reading and the writing end for each of the three streams.
        given = (pipes[0], pipes[3], pipes[5])
        streams = [own if end == -1 else end for own, end in enumerate(given)]
        with open("/proc/self/status") as status:  # os.umask would change it for other threads.
            umask = next(int(line.split()[1], 8) for line in status if line.startswith("Umask:"))
        environment = dict(os.environ if env is None else env)
        request = [args[3:], os.getcwd(), environment, umask]
        with _lock, _adopting():
            _, channel = _server(args[0], args[2])
            socket.send_fds(channel, [json.dumps(request).encode()], streams)
            answer = channel.recv(100)
        assert answer, f"the fork server of {args[2]} has ended"
        self.pid, self._child_created = int(answer), True
        self._close_pipe_fds(*pipes)


@contextlib.contextmanager
def _adopting():
    """Meanwhile a descendant that loses its parent becomes our child, which we can wait for."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (0, 0, 0, 0)))


def _server(python, program):
    if program not in _servers:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [python, "-m", __name__, program]
            root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
            process = subprocess.Popen(command, stdin=theirs, cwd=root, env=_USUAL_ENVIRONMENT)
        _servers[program] = process, ours
    return _servers[program]


def stop_servers():
    while _servers:
        _, (process, channel) = _servers.popitem()
        process.kill()
        process.wait()
        channel.close()


def _serve():
    """Returns only in a fork, with its request and its streams."""
    with socket.socket(fileno=os.dup(0)) as channel:
        while True:
            request, streams, _, _ = socket.recv_fds(channel, 2**18, 3)
            if not request:
                sys.exit()
            reading, writing = os.pipe()
            if not (middle := os.fork()):
                if pid := os.fork():
                    os.write(writing, b"%d" % pid)
                    os._exit(0)
                os.close(reading)
                os.close(writing)
                return json.loads(request), streams
            for descriptor in (writing, *streams):
                os.close(descriptor)
            os.waitpid(middle, 0)  # Now the test has adopted the fork.
            channel.send(os.read(reading, 100))
            os.close(reading)


def _take_streams(streams):
    """Open the three streams anew, since Python fits their buffering to what they lead to."""
    for number, (name, descriptor) in enumerate(zip(("stdin", "stdout", "stderr"), streams)):
        os.dup2(descriptor, number)
        os.close(descriptor)
        old = getattr(sys, name)
        new = open(number, old.mode, -1, old.encoding, old.errors, "\n", closefd=False)  # noqa: SIM115
        new.reconfigure(line_buffering=name == "stderr" or new.isatty())
        new.buffer.raw.name = f"<{name}>"
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def _main(program):
    for module in PRELOADED[program]:
        importlib.import_module(module)
    gc.freeze()  # A fork's collections would otherwise copy every page.
    (arguments, directory, environment, umask), streams = _serve()
    _take_streams(streams)
    os.chdir(directory)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    runpy.run_module(program, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _main(sys.argv[1])
