# The gate on a CPU in two shards and on a GPU, with one report. To use it in your own repository,
# replace `.` in the install steps with the place that you install attncheck from.
name: attncheck
on:
  push:
    branches: [main]
  workflow_dispatch:
  pull_request:
permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      ATTNCHECK_CACHE: .attncheck-cache
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: .attncheck-cache
          key: attncheck-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: attncheck-${{ matrix.shard }}-
      - run: pip install --constraint constraints.txt '.[cpu,openvino]'
      - run: >
          attncheck run --runtime ort-cpu --runtime openvino
          --shard ${{ matrix.shard }}/2 --json cpu-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-cpu-${{ matrix.shard }}
          path: cpu-*.json

  gpu:
    # Code from a fork must not run on your own machine.
    if: github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, x64]
    steps:
      - uses: actions/checkout@v5
      - run: python3 -m venv .venv-gpu
      - run: .venv-gpu/bin/pip install --constraint constraints.txt '.[gpu,tensorrt]'
      # A runtime that is named is required: without a working GPU this exits with 3.
      - run: >
          .venv-gpu/bin/attncheck run --runtime torch-cuda --runtime ort-cuda --runtime tensorrt
          --json gpu.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-gpu
          path: gpu.json

  report:
    needs: [cpu, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install --constraint constraints.txt .
      - uses: actions/download-artifact@v5
        with:
          pattern: results-*
          path: results
          merge-multiple: true
      - run: attncheck report results/*.json --html report.html --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.html
