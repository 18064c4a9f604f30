# conda picks the CUDA build of PyTorch on a machine with an NVIDIA driver, and the CPU build elsewhere.
name: denoise
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pytorch>=2.11
  - pip
  - pip:
      - --editable .[test]
