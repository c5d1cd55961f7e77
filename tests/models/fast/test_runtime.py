import subprocess
import sys

from distill.models.fast.runtime import scratch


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
