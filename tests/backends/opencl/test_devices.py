"""Device selection, with a fake pyopencl except in the last test."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from nunn.backends.opencl.devices import list_devices, select_device
from nunn.errors import NunnError

CPU, GPU = 2, 4


class DriverError(Exception):
    pass


def create_device(name, kind, is_integrated=False, unit_count=1000):
    return SimpleNamespace(
        name=f" {name} ",
        type=kind,
        host_unified_memory=is_integrated,
        max_compute_units=unit_count,
        global_mem_size=8 * 2**30,
        platform=SimpleNamespace(name="Vendor"),
    )


PROCESSOR = create_device("Processor avx2", CPU, is_integrated=True)
INTEGRATED = create_device("Integrated 630", GPU, is_integrated=True, unit_count=2000)
DISCRETE = create_device("Discrete 4090", GPU)


def raise_driver_error():
    raise DriverError("clGetDeviceIDs failed")


@pytest.fixture
def install_devices(monkeypatch):
    """Each device gets its own platform; None stands for a broken platform."""

    def install_devices(*devices):
        platforms = [
            SimpleNamespace(get_devices=(lambda d=device: [d]) if device else raise_driver_error)
            for device in devices
        ]
        pyopencl = SimpleNamespace(
            Error=DriverError,
            device_type=SimpleNamespace(CPU=CPU, GPU=GPU),
            get_platforms=(lambda: platforms) if platforms else raise_driver_error,
        )
        monkeypatch.setitem(sys.modules, "pyopencl", pyopencl)

    return install_devices


def test_devices_are_numbered_and_a_broken_driver_hides_no_other(install_devices):
    install_devices(PROCESSOR, None, DISCRETE)
    assert list_devices() == [
        "0: Processor avx2 (CPU, 8.0 GiB, Vendor)",
        "1: Discrete 4090 (GPU, 8.0 GiB, Vendor)",
    ]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", DISCRETE),
        ("0", PROCESSOR),
        (" 1", INTEGRATED),
        ("INTEG", INTEGRATED),
        ("630", INTEGRATED),
    ],
)
def test_a_device_is_selected_by_index_name_or_kind(install_devices, query, expected):
    install_devices(PROCESSOR, INTEGRATED, DISCRETE)
    assert select_device(query) is expected


@pytest.mark.parametrize("query", ["2", "8", "radeon"])
def test_an_unknown_device_is_refused_with_the_choices(install_devices, query):
    install_devices(PROCESSOR, DISCRETE)
    with pytest.raises(NunnError, match=rf"no OpenCL device '{query}'.*0: Processor.*1: Discrete"):
        select_device(query)


@pytest.mark.parametrize("devices", [(), (None,)], ids=["no platform", "broken platform"])
def test_no_device_is_an_error(install_devices, devices):
    install_devices(*devices)
    with pytest.raises(NunnError, match="no OpenCL device was found; install"):
        select_device()


def test_a_missing_pyopencl_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(NunnError, match='pip install "pyopencl"'):
        select_device()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists its drivers in a directory")
@pytest.mark.parametrize("driver", ["", "libmissing.so"])
def test_the_real_loader_with_no_working_driver(tmp_path, driver):
    pytest.importorskip("pyopencl")
    if driver:
        (tmp_path / "broken.icd").write_text(driver)
    code = "from nunn.backends.opencl.devices import select_device; select_device()"
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"NunnError: no OpenCL device was found" in result.stderr.splitlines()[-1]
