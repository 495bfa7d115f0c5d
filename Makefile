PYTHON ?= python3
BIN = .venv/bin
GPU = .venv-gpu/bin
INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run test lint bench findings gpu

run: .venv/.cpu
	$(BIN)/attncheck run --runtime ort-cpu

test: lint
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: .venv/.dev
	mkdir -p .typing && ln -sfn .. .typing/attncheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python benchmarks/peers.py

# Building without executing ends with exit status 3.
findings: .venv/.dev
	$(BIN)/attncheck run --json .venv/executed.json
	-$(BIN)/attncheck run --runtime tensorrt-rtx --build-only --json .venv/built.json
	$(BIN)/python benchmarks/findings.py .venv/executed.json .venv/built.json > docs/findings.md

# TensorRT times its kernels for seconds an engine, so it gets only the graphs with static shapes.
# A part that overruns is interrupted, and the report then says so and fails.
STATIC = --route dynamo+static --route dynamo-attention+static --route safe+static
PART = timeout --signal INT
gpu: .venv-gpu/.installed
	rm -f .venv-gpu/part-*.json
	-$(PART) 210 $(GPU)/attncheck run --runtime torch-cuda --runtime ort-cuda --json .venv-gpu/part-1.json \
		--dtype float32 --dtype float16 --dtype bfloat16 --dtype tf32
	-$(PART) 130 $(GPU)/attncheck run --runtime tensorrt-rtx --json .venv-gpu/part-2.json
	-$(PART) 130 $(GPU)/attncheck run --runtime tensorrt --runtime ort-tensorrt $(STATIC) --json .venv-gpu/part-3.json
	$(GPU)/attncheck report $(foreach n,1 2 3,.venv-gpu/part-$(n).json) --json attncheck-gpu.json

.venv .venv-gpu:
	$(PYTHON) -m venv $@

.venv/.cpu: pyproject.toml constraints.txt | .venv
	$(BIN)/python $(INSTALL) '.[cpu]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv
	$(BIN)/python $(INSTALL) '.[cpu,openvino,webgpu,tensorrt-rtx,dev]'
	touch $@ .venv/.cpu

# ONNX Runtime's TensorRT provider cannot use TensorRT 11.
.venv-gpu/.installed: pyproject.toml constraints.txt | .venv-gpu
	$(GPU)/python $(INSTALL) '.[gpu,tensorrt,tensorrt-rtx]' 'tensorrt<11'
	touch $@
