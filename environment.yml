# ./bazelw creates this environment on first use.
channels:
  - conda-forge
dependencies:
  - bazel=7.7.1
  # This Bazel build itself links Abseil and protobuf, which fixes these two versions.
  - libabseil=20260107.1
  - libprotobuf-static=6.33.5
  - gtest=1.17
  - gmock=1.17
  - cli11=2
  - eigen=5
  - libboost-devel=1.91
  - miniz=3
  - nlohmann_json=3
  - xxhash=0.8
