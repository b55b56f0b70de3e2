import pytest

from compgen.errors import UserError
from compgen.launch import hardware


@pytest.mark.parametrize(
    ("name", "chips", "devices", "vms", "topology", "gib"),
    [
        ("v3-8", 4, 8, 1, "2x2", 16),
        ("v3-32", 16, 32, 4, "4x4", 16),
        ("v4-8", 4, 4, 1, "2x2x1", 32),
        ("v4-32", 16, 16, 4, "2x2x4", 32),
        ("v4-1536", 768, 768, 192, "8x8x12", 32),
        ("v5litepod-8", 8, 8, 1, "2x4", 16),
        ("v5litepod-16", 16, 16, 4, "4x4", 16),
        ("v5p-384", 192, 192, 48, "4x4x12", 95),
        ("v6e-1", 1, 1, 1, "1x1", 32),
        ("v6e-256", 256, 256, 64, "16x16", 32),
    ],
)
def test_types(name, chips, devices, vms, topology, gib):
    tpu = hardware.parse(name)
    assert (tpu.name, tpu.chips, tpu.devices, tpu.vms) == (name, chips, devices, vms)
    assert ("x".join(map(str, tpu.topology)), tpu.hbm_per_device) == (topology, gib * 2**30)


def test_v5e_is_named_as_gcloud_names_it():
    assert hardware.parse("v5e-16").name == "v5litepod-16"


def test_slices_ascend_and_parse_back():
    for generation in hardware.GENERATIONS:
        slices = hardware.slices(generation)
        assert [s.chips for s in slices] == sorted({s.chips for s in slices})
        assert [hardware.parse(s.name) for s in slices] == slices


@pytest.mark.parametrize("name", ["", "v4", "v9-8", "v4-0", "v4-9", "v6e-12", "h100"])
def test_unknown_types(name):
    with pytest.raises(UserError, match="TPU"):
        hardware.parse(name)
