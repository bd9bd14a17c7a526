"""Lists the OpenCL devices, and selects one."""

from typing import Any

from nunn.errors import NunnError
from nunn.extras import import_optional


def list_devices() -> list[str]:
    """Return a line per device, starting with its index. Raise if there is none."""
    return [f"{index}: {_describe_device(device)}" for index, device in enumerate(_find_devices())]


def select_device(query: str = "") -> Any:
    """Return the device with that index, or the fastest kind whose description has `query`."""
    devices, query = _find_devices(), query.strip()
    # "4090" is part of a name, but an index of "2" must not match "avx2".
    if query.isdecimal() and len(query) < 3:
        matches = devices[int(query) :][:1]
    else:
        matches = [d for d in devices if query.lower() in _describe_device(d).lower()]
    if not matches:
        raise NunnError(
            f"there is no OpenCL device {query!r}; choose one of {'; '.join(list_devices())}"
        )
    # An integrated GPU shares the host's memory.
    return max(matches, key=lambda d: (is_gpu(d), not d.host_unified_memory, d.max_compute_units))


def _describe_device(device: Any) -> str:
    is_cpu = device.type & import_optional("pyopencl").device_type.CPU
    kind = "GPU" if is_gpu(device) else "CPU" if is_cpu else "other"
    memory = f"{device.global_mem_size / 2**30:.1f} GiB"
    return f"{device.name.strip()} ({kind}, {memory}, {device.platform.name.strip()})"


def is_gpu(device: Any) -> bool:
    types = import_optional("pyopencl").device_type
    return bool(device.type & types.GPU) and not device.type & types.CPU


def _find_devices() -> list[Any]:
    cl = import_optional("pyopencl")

    def list_or_empty(query: Any) -> list[Any]:
        # OpenCL reports an empty list as an error, and one broken driver must not hide the others.
        try:
            return list(query())
        except cl.Error:
            return []

    devices = [d for p in list_or_empty(cl.get_platforms) for d in list_or_empty(p.get_devices)]
    if not devices:
        raise NunnError(
            "no OpenCL device was found; install your GPU's OpenCL driver, or use `backend` cpu"
        )
    return devices
