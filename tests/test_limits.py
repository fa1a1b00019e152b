import subprocess
import sys

import pytest

from bootcover import BootcoverError
from bootcover.limits import cgroup_caps, require_memory


def test_a_job_beyond_any_machine_is_refused():
    require_memory(2**25, "a small job")
    with pytest.raises(BootcoverError, match=r"A large job would need 1,000,000\.00 GB"):
        require_memory(1e15, "a large job")


@pytest.mark.skipif(sys.platform != "linux", reason="address-space limits are read on Linux only")
def test_a_cap_on_address_space_counts():
    code = (
        "import resource, psutil; from bootcover.limits import available_memory;"
        "cap = psutil.Process().memory_info().vms + 10**8;"
        "resource.setrlimit(resource.RLIMIT_AS, (cap, cap));"
        "print(available_memory())"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", code])) <= 10**8


def test_caps_on_parent_control_groups_count(tmp_path):
    files = {
        "cgroup": "0::/job/step\n4:memory:/old\n",
        "job/memory.max": "4000\n",
        "job/step/memory.max": "max\n",
        "memory/old/memory.limit_in_bytes": "5000\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert cgroup_caps(tmp_path / "cgroup", tmp_path) == [4000, 5000]
