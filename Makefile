PYTHON ?= python3
BIN = .venv/bin
GPU = .venv-gpu/bin
KIT ?= attncheck-gpu-kit
# ONNX Runtime's TensorRT provider cannot use TensorRT 11.
GPU_PACKAGES ?= '.[gpu,tensorrt,tensorrt-rtx]' 'tensorrt<11'
INSTALL = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
FROM_KIT = $(GPU)/python -m pip install --quiet --disable-pip-version-check --no-index --find-links $(KIT)/wheels

.PHONY: run test compiled lint bench findings gpu gpu-kit

run: .venv/.cpu
	$(BIN)/attncheck run --runtime ort-cpu

# Exported together, graphs share their traces, and no test has to start an exporter for them.
test: lint compiled
	rm -rf .venv/exported && $(BIN)/attncheck export -o .venv/exported && rm -rf .venv/exported
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadgroup

# Tests and benchmarks start hundreds of processes, and none should have to compile the source.
compiled: .venv/.dev
	$(BIN)/python -m compileall -q __init__.py conformance exporters reference runners spec tests/support

lint: .venv/.dev
	mkdir -p .typing && ln -sfn .. .typing/attncheck
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiled .venv/optimum
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/against.py .venv/optimum

# Building without executing ends with exit status 3.
findings: .venv/.dev
	$(BIN)/attncheck run --json .venv/executed.json
	-$(BIN)/attncheck run --runtime tensorrt-rtx --build-only --json .venv/built.json
	$(BIN)/python benchmarks/findings.py .venv/executed.json .venv/built.json > docs/findings.md

gpu: .venv-gpu/.installed
	$(GPU)/python tools/gpu.py attncheck-gpu.json $(wildcard $(KIT)/graphs)

# For a host with no network. Make it with that host's version of Python.
gpu-kit: .venv/.cpu
	rm -rf $(KIT)/graphs $(KIT)/wheels
	$(BIN)/python -m pip wheel --quiet --constraint constraints.txt --wheel-dir $(KIT)/wheels $(GPU_PACKAGES)
	$(BIN)/attncheck export -o $(KIT)/graphs

.venv:
	$(PYTHON) -m venv $@

# A GPU host often has PyTorch and CUDA's libraries already, which a kit can then do without.
.venv-gpu:
	$(PYTHON) -m venv $(if $(wildcard $(KIT)/wheels),--system-site-packages) $@

.venv/.cpu: pyproject.toml constraints.txt | .venv
	$(BIN)/python $(INSTALL) '.[cpu]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv
	$(BIN)/python $(INSTALL) '.[cpu,openvino,webgpu,tensorrt-rtx,dev]'
	touch $@ .venv/.cpu

.venv/optimum: benchmarks/toolchains/optimum.txt | .venv
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $@ --requirement $<
	touch $@

.venv-gpu/.installed: pyproject.toml constraints.txt $(wildcard $(KIT)/wheels) | .venv-gpu
ifeq ($(wildcard $(KIT)/wheels),)
	$(GPU)/python $(INSTALL) $(GPU_PACKAGES)
else
	$(FROM_KIT) --force-reinstall --no-deps attncheck
	$(FROM_KIT) attncheck
	for extra in gpu tensorrt tensorrt-rtx; do \
		$(FROM_KIT) "attncheck[$$extra]" || echo "$(KIT) lacks what [$$extra] needs."; \
	done
endif
	touch $@
