PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# With an NVIDIA driver, TensorFlow gets its CUDA libraries.
EXTRAS ?= dev,survey,view,litert,onnx$(shell nvidia-smi -L >/dev/null 2>&1 && echo ,gpu)
# The stamp names the extras, so that a .venv made on a login node gains CUDA on a GPU node.
READY := $(VENV)/.ready-$(EXTRAS)

# Only values given on the command line count, since DATA and OUT are common names in an environment.
# They reach the shell as variables, so that spaces and quotes in a path stay part of it.
option = $(if $(and $(filter command line,$(origin $(1))),$($(1))),--$(2)="$$$(1)")
OPTIONS = $(call option,DATA,data) $(call option,BACKBONE,backbone) $(call option,PRESET,preset) $(call option,OUT,out)

.PHONY: help study1 study2 study3 study4 study5 studies road-study view bench bench-deep bench-paper bench-devices bench-road bench-explain bench-peers test test-slow test-serving lint install wheel clean

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

study1:  ## Blur on objects. The studies and road-study take DATA=, PRESET=, OUT= and FLAGS=; studies BACKBONE= too
study2:  ## Blur on activities, with four backbones
study3:  ## Blur on captions
study4:  ## Colour temperature on activities
study5:  ## Day to night on scene attributes
studies:  ## All five, with an index page
study1 study2 study3 study4 study5 studies: $(READY)
	@$(BIN)/dcam $@ $(OPTIONS) $(FLAGS)

road-study: $(READY)  ## The ROAD paper's experiment
	@$(BIN)/dcam road-study $(OPTIONS) $(FLAGS)

view: $(READY)  ## See heatmaps in a browser. MODEL= replaces imagenet:resnet18
	@$(BIN)/dcam view --model=imagenet:resnet18 $(call option,MODEL,model) $(FLAGS)

bench: bench-deep bench-paper  ## Time training by both recipes. FLAGS= goes to bench-paper

bench-deep: $(READY) $(VENV)-peers/.ready  ## Time the deep recipe's step against PyTorch's, in its own environment
	$(BIN)/python benchmarks/deep_step.py --peer_python=$(VENV)-peers/bin/python

bench-paper: $(READY)  ## Time the paper's recipe against a plain implementation and against the floor
	$(BIN)/python benchmarks/training.py $(FLAGS)

bench-devices: $(READY)  ## Time a LiteRT export and the viewer. FLAGS="--model=DIR --own=FILE.keras"
	$(BIN)/python benchmarks/devices.py $(FLAGS)

bench-road: $(READY) $(VENV)-road/.ready  ## Time the imputer against two others, and a whole evaluation
	PYTHONPATH=. $(VENV)-road/bin/python benchmarks/imputers.py
	$(BIN)/python benchmarks/road_evaluation.py

bench-explain: $(VENV)-bench/.ready  ## Time the maps, and compare them with tf-keras-vis in its own environment
	$(VENV)-bench/bin/python benchmarks/explain.py $(FLAGS)

bench-peers: $(VENV)-peers/.ready  ## Compare backbones and maps with timm, transformers and pytorch-grad-cam
	$(VENV)-peers/bin/python benchmarks/peer_maps.py $(FLAGS)

test: $(READY)  ## Run the quick tests. FLAGS= goes to pytest
	$(BIN)/python -m pytest -q --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m "not slow" $(FLAGS)

test-slow: $(READY)  ## Run the other tests: whole studies, several workers, a browser
	$(BIN)/python -m pytest -q --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m slow $(FLAGS)

test-serving: $(READY) $(VENV)-serving/.ready  ## Run every served signature under TF Serving's own TensorFlow
	DCAM_SERVING_PYTHON=$(VENV)-serving/bin/python $(BIN)/python -m pytest -q tests/export/test_saved_model.py $(FLAGS)

lint: $(READY)  ## Run ruff, mypy and the check of which package may import which
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

install: $(READY)  ## Set up .venv with the pinned versions; the other targets do so when needed

wheel: $(READY)  ## Build a wheel into dist/
	rm -rf build
	$(BIN)/python -m build --wheel

clean:  ## Remove .venv and build products, but not runs or the cache
	rm -rf $(VENV) $(VENV)-bench $(VENV)-road $(VENV)-peers $(VENV)-serving build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache

$(READY): setup.cfg pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11, 4) <= sys.version_info < (3, 14) or sys.exit( \
		"error: dcam needs Python 3.11.4 to 3.13, but $(PYTHON) is " + sys.version.split()[0] + "; set PYTHON=python3.13")'
	@echo "Installing into $(VENV). The first time, this takes a few minutes."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@touch $@

$(VENV)-bench/.ready: setup.cfg constraints.txt benchmarks/requirements.txt
	@$(PYTHON) -m venv $(VENV)-bench
	@$(VENV)-bench/bin/python -m pip install --quiet -c constraints.txt -r benchmarks/requirements.txt --editable .
	@touch $@

$(VENV)-serving/.ready:
	@$(PYTHON) -m venv $(VENV)-serving
	@$(VENV)-serving/bin/python -m pip install --quiet tensorflow-cpu==2.20.0
	@touch $@

$(VENV)-peers/.ready: setup.cfg constraints.txt
	@$(PYTHON) -m venv $(VENV)-peers
	@$(VENV)-peers/bin/python -m pip install --quiet -c constraints.txt torch==2.14.1 torchvision==0.29.1 timm transformers scikit-learn --editable .
	@$(VENV)-peers/bin/python -m pip install --quiet --no-deps grad-cam==1.5.7 ttach
	@touch $@

# The peers' own requirements bring torchvision and a second OpenCV, which their imputers do not use.
$(VENV)-road/.ready: constraints.txt
	@$(PYTHON) -m venv $(VENV)-road
	@$(VENV)-road/bin/python -m pip install --quiet -c constraints.txt torch==2.13.0 numba scipy pandas tqdm \
		opencv-python-headless matplotlib scikit-learn scikit-image cachetools
	@$(VENV)-road/bin/python -m pip install --quiet --no-deps quantus==0.6.0 grad-cam==1.5.7 ttach
	@touch $@
