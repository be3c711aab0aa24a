# Strict stand-ins for NVIDIA's libraries; docs/architecture.md says what they check.
# Usage: make OUT=folder COMPUTE=path/to/libstandin_compute.so TENSORRT=8.2.1 CUDA=10020
# With EXECUTION=execution_on_driver.cpp, its TensorRT runs over any libcuda, NVIDIA's included.
# Leaves $(OUT)/lib for LD_LIBRARY_PATH, and $(OUT) for TENSORRT_ROOT.

EXECUTION := execution.cpp
version := $(subst ., ,$(TENSORRT))
major := $(word 1,$(version))
lib := $(OUT)/lib
common := $(abspath $(OUT)/../common)
cuda := $(common)/cuda-$(CUDA)
nvbuf := $(if $(filter 10%,$(CUDA)),libnvbuf_utils,libnvbufsurface).so.1.0.0
headers := $(addprefix $(OUT)/,$(wildcard include/*.h)) $(OUT)/include/NvInferVersion.h
sources := $(wildcard *.h) Makefile
compile = $(CXX) -std=c++17 $(optimise) -shared -fPIC -pthread -Wall -Wextra -Werror -Wno-unknown-pragmas \
	-I$(OUT)/include -I../../src/backend/tensorrt -I../../src/backend/cuda -Wl,-soname,$(@F) -o $@
core := $(common)/libstandin.so
link_core := $(core) -Wl,-rpath,$(common)

$(shell mkdir -p $(OUT)/include $(lib) $(cuda))
# The core finds COMPUTE by its whole path, so it is linked again when that changes.
$(shell echo $(COMPUTE) | cmp -s - $(common)/compute-path || echo $(COMPUTE) >$(common)/compute-path)

# Only what computes is optimised, as the rest is built for every version.
$(core) $(cuda)/libcuda.so.1: private optimise := -O1

all: $(addprefix $(lib)/,libcuda.so.1 $(nvbuf) libnvidia-ml.so.1 libnvinfer.so.$(major) libnvinfer_plugin.so.$(major) \
	libnvonnxparser.so.$(major) libcustom_layer.so) $(common)/libboard_files.so

$(OUT)/include/%.h: include/%.h
	install -D -m 644 $< $@

$(OUT)/include/NvInferVersion.h:
	printf '#define NV_TENSORRT_MAJOR %s\n#define NV_TENSORRT_MINOR %s\n#define NV_TENSORRT_PATCH %s\n' $(version) > $@

$(core): core.cpp network.cpp $(sources) $(common)/compute-path | $(headers)
	$(compile) core.cpp network.cpp $(COMPUTE)

# Versions of TensorRT that come with the same CUDA share these two.
$(cuda)/libcuda.so.1: $(wildcard cuda*.cpp) ../../src/backend/cuda/kernels.cu $(core)
	$(compile) -DCUDA_VERSION=$(CUDA) $(wildcard cuda*.cpp) $(link_core)

$(cuda)/$(nvbuf): nvbuf.cpp $(core)
	$(compile) -DCUDA_VERSION=$(CUDA) $< $(link_core)

# The bare names keep a machine's real libraries from being found first.
$(lib)/libcuda.so.1: $(cuda)/libcuda.so.1
	cp $< $@
	ln -sf $(@F) $(lib)/libcuda.so

$(lib)/$(nvbuf): $(cuda)/$(nvbuf)
	cp $< $@

$(common)/%.o: %.cpp $(core)
	$(CXX) -std=c++17 -fPIC -Wall -Wextra -Werror -c $< -o $@

$(lib)/libnvidia-ml.so.1: nvml.cpp $(core)
	$(compile) $< $(link_core)

$(lib)/libnvinfer.so.$(major): runtime.cpp builder.cpp $(common)/damage.o $(common)/$(EXECUTION:.cpp=.o) $(lib)/libcuda.so.1 $(headers)
	$(compile) $(filter %.cpp %.o,$^) $(link_core) -Wl,--as-needed $(lib)/libcuda.so.1
	ln -sf $(@F) $(lib)/libnvinfer.so

$(lib)/libnvonnxparser.so.$(major): parser.cpp $(headers) $(core)
	$(compile) $< $(link_core)

$(lib)/libnvinfer_plugin.so.$(major): plugins.cpp $(core)
	$(compile) $< $(link_core)

$(lib)/libcustom_layer.so: plugins.cpp $(core)
	$(compile) -DCUSTOM_LAYER $< $(link_core)

$(common)/libboard_files.so: board_files.cpp | $(headers)
	$(compile) $< -ldl
