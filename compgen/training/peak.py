"""The speed against which a run's model FLOPs utilisation is given."""

# Operations a second of one device, in dense bfloat16 products, by the start of its `device_kind`.
_PUBLISHED = {
    "NVIDIA A100": 312e12,
    "NVIDIA H100 PCIe": 756e12,
    "NVIDIA H100 NVL": 835e12,
    "NVIDIA H100": 989e12,
    "NVIDIA H200 NVL": 835e12,
    "NVIDIA H200": 989e12,
    "TPU v3": 123e12 / 2,  # A chip is two devices.
    "TPU v4": 275e12,
    "TPU v5 lite": 197e12,
    "TPU v5": 459e12,
    "TPU v6 lite": 918e12,
}


def published_flops(device_kind: str, dtype: str) -> float | None:
    """The maker's figure for one device, if it is known."""
    known = (flops for kind, flops in _PUBLISHED.items() if device_kind.startswith(kind))
    return next(known, None) if dtype == "bfloat16" else None
