"""Tile sizes, device limits and errors."""

import pytest

from nunn.errors import NunnError
from tests.backends.opencl.runs import (
    assert_trains_like_the_reference,
    create_images,
    create_opencl_backend,
    create_trainer,
)

cl = pytest.importorskip("pyopencl")
runtime = pytest.importorskip("nunn.backends.opencl.runtime")


@pytest.fixture
def launches(monkeypatch):
    """The (kernel, work-group size) of each launch."""
    launches, create_kernel = [], cl.Kernel

    class RecordingKernel:
        def __init__(self, *arguments):
            self.kernel = create_kernel(*arguments)

        def __getattr__(self, name):
            return getattr(self.kernel, name)

        def __call__(self, queue, global_size, group_size, *arguments):
            launches.append((self.kernel, group_size))
            self.kernel(queue, global_size, group_size, *arguments)

    monkeypatch.setattr(cl, "Kernel", RecordingKernel)
    return launches


@pytest.mark.parametrize("item_tile", [2, 4, 8])
def test_every_tile_size_with_partial_tiles_and_a_partial_batch(monkeypatch, item_tile):
    monkeypatch.setattr(runtime, "select_item_tile", lambda *_: item_tile)
    samples = create_images(150, (11, 13), class_count=17)
    assert_trains_like_the_reference(samples, create_opencl_backend, hidden_layers=[131], batch=133)


def test_tiles_grow_with_the_product_but_fill_a_large_gpu():
    shapes = (100, 300, 785), (256, 2000, 2501), (4096, 4096, 4097), (60000, 10, 301)
    assert [runtime.select_item_tile(shape, 100) for shape in shapes] == [1, 4, 8, 1]


def test_a_device_with_small_work_groups(monkeypatch, launches):
    monkeypatch.setattr(cl.Device, "max_work_group_size", 8)
    options = {"output_activation": "softmax", "augment": 1}
    assert_trains_like_the_reference(create_images(class_count=5), create_opencl_backend, **options)
    assert {group_size for _, group_size in launches} == {(4,)}


def test_a_device_with_little_local_memory(monkeypatch, launches):
    monkeypatch.setattr(cl.Device, "local_mem_size", 1024)
    assert_trains_like_the_reference(create_images(), create_opencl_backend)
    size = cl.kernel_work_group_info.LOCAL_MEM_SIZE
    assert max(k.get_work_group_info(size, k.context.devices[0]) for k, _ in launches) <= 1024


def test_data_too_large_for_the_device_is_refused(monkeypatch):
    monkeypatch.setattr(cl.Device, "max_mem_alloc_size", 10**6)
    with pytest.raises(NunnError, match=r"buffer of \d+ MB, and the OpenCL device allows 1 MB"):
        create_trainer(create_images(2000, (30, 50)), create_opencl_backend)


def test_a_compiler_failure_gives_one_line(monkeypatch):
    monkeypatch.setattr("nunn.backends.opencl.formulas.render_activation", lambda name: "not C")
    with pytest.raises(NunnError, match=r"\Athe OpenCL device failed \(clBuild.*`backend` cpu\Z"):
        create_trainer(create_images(), create_opencl_backend)
