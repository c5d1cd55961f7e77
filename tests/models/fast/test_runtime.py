import runpy
import subprocess
import sys

import numba

from distill.models.fast.runtime import kernel, scratch


def test_scratch_memory_is_reused_only_when_no_view_is_left():
    view = scratch("test", 10, 10)[0]
    address = view.data_ptr()
    other = scratch("test", 10, 10)
    assert other.data_ptr() != address
    del view
    assert scratch("test", 12, 10).data_ptr() == address


def test_loading_the_kernels_keeps_torchs_thread_count():
    code = "import torch; torch.set_num_threads(1); import distill.models.fast.runtime; print(torch.get_num_threads())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"


def test_a_kernel_compiles_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops root too
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "source.py").write_text("def double(x):\n    return 2 * x\n")
    double = runpy.run_path(str(tmp_path / "source.py"))["double"]
    assert kernel((numba.int64,))(double)(21) == 42
