"""The choice of a codec for each page, as a mount's options and stats show it."""
import pytest

from harness.gpu import check_on_cpu, real_files, save, simulated


@pytest.mark.parametrize("accel", ["cpu", "cuda"])
def test_codec_lz4_leaves_out_the_others(store, accel):
    files = real_files()
    stats = {}
    for codec in "auto", "lz4":
        folder = store.mount(f"accel={accel}", f"codec={codec}", env=simulated()).mnt / codec
        folder.mkdir()
        save(folder, files)
        stats[codec] = store.stats(folder)
        check_on_cpu(store, {f"{codec}/{name}": data for name, data in files.items()})
        store.unmount()

    for key in "pages", "stored_bytes_by_codec":
        assert stats["auto"][key]["rze"] and stats["auto"][key]["numeric"]
        assert stats["lz4"][key]["rze"] == stats["lz4"][key]["numeric"] == 0
    assert stats["auto"]["stored_bytes"] < stats["lz4"]["stored_bytes"]


@pytest.mark.parametrize("order", ["little", "big"])
def test_an_array_shrinks_alike_at_any_offset(mounted, order):
    array = b"".join((n * n // 7).to_bytes(4, order) for n in range(30_000))
    save(mounted.mnt, {str(shift): b"#" * shift + array for shift in range(4)})
    sizes = [mounted.stats(mounted.mnt / str(shift))["stored_bytes"] for shift in range(4)]
    assert max(sizes) < min(len(array) / 2, 1.05 * min(sizes))
