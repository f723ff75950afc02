"""Runs weir-mpi, with all its traffic on loopback."""

import os
import signal
import subprocess
from pathlib import Path

from program import Program, args_of
from serving import Server

# TCP, as between machines. Open MPI's own leaks are none of ours.
SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_btl_tcp_if_include": "127.0.0.0/8",
    "OMPI_MCA_oob_tcp_if_include": "127.0.0.0/8",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "HWLOC_COMPONENTS": "-gl,-opencl",
    "ASAN_OPTIONS": "detect_leaks=0:exitcode=86",
}


class Ranks(Program):
    """Takes weir's words. Where one is a list, each rank gets its own item of that."""

    def __init__(self, weir, mpirun, count, wrapper=()):
        super().__init__(mpirun, weir.home)
        self.program = [*wrapper, weir.path.with_name("weir-mpi")]
        self.count = count

    def environment(self, extra=None):
        return super().environment(SETTINGS | (extra or {}))

    def words(self, args):
        line = []
        for rank in range(self.count):
            own = (word[rank] if isinstance(word, list) else word for word in args)
            line += [":", "-np", 1, *self.program, *own]
        return args_of(line[1:])

    def __call__(self, *args, **options):
        return super().__call__(*self.words(args), **options)

    def start(self, *args, **options):
        return super().start(*self.words(args), **{"stdin": subprocess.DEVNULL} | options)


def cut_shares(weir, source, folder, count, *flags):
    shares = [folder / f"share-{rank}-of-{count}" for rank in range(count)]
    for rank, share in enumerate(shares):
        weir("convert", source, share, "--share", f"{rank}/{count}", *flags)
    return shares


def pids_by_rank(mpirun):
    """Of a running mpirun's children, on Linux."""
    found = {}
    for task in Path(f"/proc/{mpirun.pid}/task").iterdir():
        for pid in (task / "children").read_text().split():
            variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            rank = next(v for v in variables if v.startswith(b"OMPI_COMM_WORLD_RANK="))
            found[int(rank.partition(b"=")[2])] = int(pid)
    return [found[rank] for rank in range(len(found))]


class ClusterServer(Server):
    """mpirun would kill the ranks soon after passing a signal on, so this sends rank 0 its own."""

    def stop(self):
        if self.process.poll() is None:
            os.kill(pids_by_rank(self.process)[0], signal.SIGTERM)
            assert self.process.wait(60) == 0, self.log()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
