# Strict stand-ins for NVIDIA's libraries; docs/architecture.md says what they check.
# Usage: make OUT=folder COMPUTE=path/to/libstandin_compute.so TENSORRT=8.2.1 CUDA=10020
# Leaves $(OUT)/lib for LD_LIBRARY_PATH, and $(OUT) for TENSORRT_ROOT.

version := $(subst ., ,$(TENSORRT))
major := $(word 1,$(version))
lib := $(OUT)/lib
common := $(OUT)/../common
headers := $(addprefix $(OUT)/,$(wildcard include/*.h)) $(OUT)/include/NvInferVersion.h
sources := $(wildcard *.h) Makefile
compile = $(CXX) -std=c++17 -O1 -shared -fPIC -pthread -Wall -Wextra -Werror -Wno-unknown-pragmas \
	-I$(OUT)/include -I../../src/backend/tensorrt -I../../src/backend/cuda -Wl,-soname,$(@F) -o $@
core := $(common)/libstandin.so
link_core := $(core) -Wl,-rpath,$(abspath $(common))

all: $(addprefix $(lib)/,libcuda.so.1 libnvidia-ml.so.1 libnvinfer.so.$(major) libnvinfer_plugin.so.$(major) \
	libnvonnxparser.so.$(major) libcustom_layer.so)

$(OUT)/include/%.h: include/%.h
	install -D -m 644 $< $@

$(OUT)/include/NvInferVersion.h:
	mkdir -p $(@D) $(lib) $(common)
	printf '#define NV_TENSORRT_MAJOR %s\n#define NV_TENSORRT_MINOR %s\n#define NV_TENSORRT_PATCH %s\n' $(version) > $@

$(core): core.cpp network.cpp $(sources) | $(headers)
	$(compile) core.cpp network.cpp $(COMPUTE)

# The bare names keep a machine's real libraries from being found first.
$(lib)/libcuda.so.1: cuda.cpp ../../src/backend/cuda/kernels.cu $(core)
	$(compile) -DCUDA_VERSION=$(CUDA) $< $(link_core)
	ln -sf $(@F) $(lib)/libcuda.so

$(lib)/libnvidia-ml.so.1: nvml.cpp $(core)
	$(compile) $< $(link_core)

$(lib)/libnvinfer.so.$(major): runtime.cpp builder.cpp $(headers) $(core)
	$(compile) runtime.cpp builder.cpp $(link_core)
	ln -sf $(@F) $(lib)/libnvinfer.so

$(lib)/libnvonnxparser.so.$(major): parser.cpp $(headers) $(core)
	$(compile) $< $(link_core)

$(lib)/libnvinfer_plugin.so.$(major): plugins.cpp $(core)
	$(compile) $< $(link_core)

$(lib)/libcustom_layer.so: plugins.cpp $(core)
	$(compile) -DCUSTOM_LAYER $< $(link_core)

.SECONDARY:
