"""Using an installation, outside the checkout and with no CUDA toolkit."""

import importlib.metadata
import os
import pathlib
import re
import subprocess
import sys
import tomllib

import pytest
import readme

COMMANDS = pathlib.Path(sys.executable).parent
# As NVIDIA's wheels have them, under `nvidia`.
LIBRARIES = {
    "NVRTC": "cu13/lib/libnvrtc.so.13",
    "cuBLASLt": "cu13/lib/libcublasLt.so.13",
    "cuBLAS": "cu13/lib/libcublas.so.13",
    "cuFFT": "cu13/lib/libcufft.so.12",
    "cuSOLVER": "cu13/lib/libcusolver.so.12",
    "cuDNN": "cudnn/lib/libcudnn.so.9",
    "NCCL": "nccl/lib/libnccl.so.2",
}

installed = pytest.mark.skipif(
    not any(importlib.metadata.distributions(name="thunkrt")), reason="the package is on the path but not installed"
)


def libraries(command: list, **variables: str) -> dict[str, str]:
    """The first line that `thunkrt devices` prints for each library."""
    hidden = ("CONDA_PREFIX", "CUDA_PATH", "CUDNN_PATH", "LD_LIBRARY_PATH")
    kept = {name: value for name, value in os.environ.items() if name not in hidden}
    text = subprocess.check_output([*command, "devices"], env=kept | {"CUDA_HOME": "/nowhere"} | variables, text=True)
    assert "built for the host device only" not in text
    return dict(reversed(re.findall(r"^  (\S+) +(.*)$", text, re.MULTILINE)))


@installed
def test_the_examples_of_the_readme(root, tmp_path):
    readme.run_examples(root, COMMANDS, tmp_path)


@installed
def test_devices_finds_each_library_where_its_wheel_puts_it(tmp_path):
    files = {name: tmp_path / "nvidia" / file for name, file in LIBRARIES.items()}
    for file in files.values():
        file.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["g++", "-shared", "-xc", "/dev/null", "-o", file], check=True)
    found = libraries([COMMANDS / "thunkrt"], PYTHONPATH=str(tmp_path))
    assert {name: found[name] for name in files} == {name: str(file) for name, file in files.items()}
    assert "driver" in found


@installed
def test_devices_says_what_to_install_and_the_extra_has_it(root, tmp_path):
    """The loader takes a damaged file in LD_LIBRARY_PATH for an error, which hides the machine's own copy."""
    for file in LIBRARIES.values():
        (tmp_path / os.path.basename(file)).write_text("damaged")
    if any(importlib.metadata.distributions(name="nvidia-cublas")):
        pytest.skip("NVIDIA's wheels are installed")
    found = libraries([COMMANDS / "thunkrt"], LD_LIBRARY_PATH=str(tmp_path))
    extra = tomllib.loads((root / "pyproject.toml").read_text())["project"]["optional-dependencies"]["cuda13"]
    for name in LIBRARIES:
        advice = re.match(r"missing, and needed for .*`pip install (\S+)`", found[name])
        assert advice and str(tmp_path) in found[name]
        assert any(requirement.startswith(f"{advice[1]}>=") for requirement in extra)


@pytest.mark.slow
def test_installing_from_git_with_nvidias_wheels(root, tmp_path):
    if not (root / ".git").exists():
        pytest.skip("needs a git checkout")
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    install = [venv / "bin/pip", "install", f"thunkrt[cuda13,jax] @ git+{root.as_uri()}"]
    subprocess.run(install, env=os.environ | {"CUDA_HOME": "/nowhere"}, check=True)
    readme.run_examples(root, venv / "bin", tmp_path)
    found = libraries([venv / "bin/thunkrt"])
    assert all(found[name].startswith(str(venv)) for name in [*LIBRARIES, "headers"])
