// What the stand-in TensorRT's runtime, builder and parser share.
#pragma once

#include <NvInfer.h>

#include <fstream>
#include <utility>

#include "core.h"
#include "network.h"

namespace standin {

using namespace nvinfer1;

inline DataType data_type(int element) {
    return static_cast<DataType>(element == kHalf    ? 1
                                 : element == kInt32 ? 3
                                 : element == kUint8 ? 5
                                 : element == kInt64 ? 8
                                                     : 0);
}

// Before 10, INT64 is narrowed.
inline int as_supported(int element) { return element == kInt64 && NV_TENSORRT_MAJOR < 10 ? int{kInt32} : element; }

inline std::string compute_capability() {
    return variable("STANDIN_COMPUTE").empty() ? "6.2" : variable("STANDIN_COMPUTE");
}

// A test holds every build up for as long as this file is there.
inline bool is_build_held() { return std::ifstream(variable("STANDIN_BUILD_WAITS_FOR")).good(); }

inline void complain(ILogger& logger, const std::string& text) { logger.log(ILogger::Severity::kERROR, text.c_str()); }

inline void require_version(int version) {
    require(version == STANDIN_VERSION_NUMBER, "the caller was compiled against the headers of another version");
}

struct HostMemory final : IHostMemory {
    explicit HostMemory(std::string given) : bytes(std::move(given)) {}
    void* data() const override { return const_cast<char*>(bytes.data()); }
    size_t size() const override { return bytes.size(); }

    Counted counted{"host memory"};
    std::string bytes;
};

struct Tensor final : ITensor {
    const char* getName() const override { return port.name.c_str(); }
    DataType getType() const override { return data_type(port.element); }
#if STANDIN_VERSION < 1100
    void setType(DataType type) override { port.element = type == DataType::kHALF ? kHalf : kFloat; }
#endif
    void setAllowedFormats(uint32_t formats) override { require(formats == 1, "a format other than linear"); }

    Port port;
};

struct NetworkLayer final : ILayer {
    int getNbInputs() const override { return static_cast<int>(inputs.size()); }
    int getNbOutputs() const override { return static_cast<int>(outputs.size()); }
    // An input that the layer does without is null.
    ITensor* getInput(int index) override { return inputs.at(static_cast<size_t>(index)); }
    ITensor* getOutput(int index) override { return outputs.at(static_cast<size_t>(index)); }
#if STANDIN_VERSION < 1100
    void setPrecision(DataType type) override { computes_in_fp32 = type == DataType::kFLOAT; }
    void setOutputType(int, DataType type) override { gives_fp32 = type == DataType::kFLOAT; }
#endif

    std::vector<Tensor*> inputs, outputs;
    bool computes_in_fp32 = false, gives_fp32 = false;
};

struct Network final : INetworkDefinition {
    ~Network() override { require(parsers == 0, "a network was released before its parser"); }
    int getNbInputs() const override { return static_cast<int>(inputs.size()); }
    int getNbOutputs() const override { return static_cast<int>(outputs.size()); }
    ITensor* getInput(int index) override { return &inputs.at(static_cast<size_t>(index)); }
    ITensor* getOutput(int index) override { return &outputs.at(static_cast<size_t>(index)); }
    int getNbLayers() override {
        if (layers.empty()) {
            const auto graph = Graph::open(onnx);
            for (const Layer& layer : graph->layers) {
                NetworkLayer& added = layers.emplace_back();
                for (const std::string& name : layer.inputs) added.inputs.push_back(tensor_named(name));
                for (const std::string& name : layer.outputs) added.outputs.push_back(tensor_named(name));
            }
        }
        return static_cast<int>(layers.size());
    }
    ILayer* getLayer(int index) override { return &layers.at(static_cast<size_t>(index)); }

    // Every tensor but the network's inputs and outputs is taken to be of floats.
    Tensor* tensor_named(const std::string& name) {
        if (name.empty()) return nullptr;
        for (auto* ports : {&inputs, &outputs}) {
            for (Tensor& tensor : *ports) {
                if (tensor.port.name == name) return &tensor;
            }
        }
        inner_tensors[name].port = {name, false, kFloat, {}};
        return &inner_tensors[name];
    }

    Counted counted{"network"};
    bool explicit_batch = false;
    bool has_half_weights = false;
    int parsers = 0;
    std::string onnx;
    std::vector<Tensor> inputs, outputs;
    std::vector<NetworkLayer> layers;
    std::map<std::string, Tensor> inner_tensors;
};

// For the builders of 6 and 7, which return an engine.
ICudaEngine* unloaded_engine(const Plan& plan, ILogger& logger);

}  // namespace standin
