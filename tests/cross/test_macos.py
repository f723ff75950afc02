"""Looks inside what `make check-macos` has built. Nothing here runs it."""

import os
import re
import struct

import pytest
from shell import ROOT

MAGIC, ARM64, EXECUTABLE, DYLIB = 0xFEEDFACF, 0x0100000C, 2, 6
SYMBOL_TABLE, LOAD_DYLIB, ID_DYLIB = 2, 12, 13
UNDEFINED, EXPORTED = 0x01, 0x0F


class MachO:
    def __init__(self, name):
        self.data = data = (ROOT / os.environ["MACOS_BUILD"] / name).read_bytes()
        *self.kind, n_commands = struct.unpack_from("<II4xII", data)
        self.libraries = {LOAD_DYLIB: [], ID_DYLIB: []}
        self.symbols = {}
        at = 32
        for _ in range(n_commands):
            command, size, offset, count, strings = struct.unpack_from("<5I", data, at)
            if command in self.libraries:
                self.libraries[command].append(self.text(at + offset))
            elif command == SYMBOL_TABLE:
                for name, kind in struct.iter_unpack("<IB11x", data[offset : offset + 16 * count]):
                    self.symbols.setdefault(kind, set()).add(self.text(strings + name)[1:])
            at += size

    def text(self, at):
        return self.data[at : self.data.index(0, at)].decode()


@pytest.mark.parametrize(("name", "kind"), [("weir", EXECUTABLE), ("libweir.dylib", DYLIB)])
def test_it_is_for_apple_silicon_and_uses_its_calls(name, kind):
    file = MachO(name)
    assert file.kind == [MAGIC, ARM64, kind]
    assert (file.libraries[LOAD_DYLIB] == ["/usr/lib/libSystem.B.dylib"]) == (kind == DYLIB)
    assert {"sysctlbyname", "pthread_attr_set_qos_class_np", "fcntl"} <= file.symbols[UNDEFINED]
    assert "statfs" in file.symbols[UNDEFINED]
    assert not {"statvfs", "fstatvfs"} & file.symbols[UNDEFINED]  # their counts have 32 bits


def test_the_program_has_every_feature_and_finds_the_module_beside_it():
    program, module = MachO("weir"), MachO("libweir-vulkan.0.dylib")
    assert program.symbols[UNDEFINED] >= {
        *("curl_easy_perform", "MHD_start_daemon", "el_init", "zip_open_from_source"),
        *("jpeg_read_header", "png_read_info", "WebPDecode"),
    }
    assert "weir_vulkan_driver" in module.symbols[EXPORTED]
    assert module.libraries[ID_DYLIB][0].encode() in program.data


def test_the_dylib_has_its_name_and_exports_the_headers_functions():
    file = MachO("libweir.dylib")
    assert file.libraries[ID_DYLIB] == ["@rpath/libweir.0.dylib"]
    listed = re.findall(r"^function (\w+)", (ROOT / "tests/compat/abi.txt").read_text(), re.M)
    linkers_own = {"_mh_dylib_header", "__dso_handle"}
    assert file.symbols[EXPORTED] - linkers_own == set(listed)
