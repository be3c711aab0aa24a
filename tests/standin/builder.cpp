// The builder's half of libnvinfer.so.

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "execution.h"
#include "tensorrt.h"

namespace standin {
namespace {

// The bits of the tactic sources.
constexpr uint32_t kCublas = 3, kCudnn = 4;
// More than a board gives a build at first.
constexpr size_t kLargeWorkspace = size_t{1} << 30;

bool has_operator(const Graph& graph, const std::string& part) {
    const auto is_it = [&](const auto& node) { return node.second.find(part) != std::string::npos; };
    return std::any_of(graph.nodes.begin(), graph.nodes.end(), is_it);
}

#if STANDIN_VERSION >= 800
// It holds a letter for each build that it has seen.
struct TimingCache final : ITimingCache {
    IHostMemory* serialize() const override { return new HostMemory(builds + "b"); }

    Counted counted{"timing cache"};
    std::string builds;
};
#endif

struct Config final : IBuilderConfig {
#if STANDIN_VERSION < 1100
    void setFlag(BuilderFlag flag) override {
        (flag == BuilderFlag::kFP16 ? fp16 : flag == BuilderFlag::kINT8 ? int8 : keeps_precisions) = true;
    }
#endif
#if STANDIN_VERSION < 1000
    void setMaxWorkspaceSize(size_t bytes) override { workspace = bytes; }
#endif
#if STANDIN_VERSION >= 800
    uint32_t getTacticSources() const override { return tactics; }
    bool setTacticSources(uint32_t sources) override {
        tactics = sources;
        return true;
    }
    ITimingCache* createTimingCache(const void* bytes, size_t size) const override {
        auto* cache = new TimingCache;
        if (size != 0) cache->builds.assign(static_cast<const char*>(bytes), size);
        return cache;
    }
    bool setTimingCache(const ITimingCache& cache, bool) override {
        timings = &cache;
        earlier_builds = static_cast<const TimingCache&>(cache).builds.size();
        return true;
    }
    const ITimingCache* getTimingCache() const override { return timings; }

    const ITimingCache* timings = nullptr;
#endif
#if STANDIN_VERSION >= 804
    void setMemoryPoolLimit(MemoryPoolType, size_t bytes) override { workspace = bytes; }
#endif
#if STANDIN_VERSION >= 805 && STANDIN_VERSION < 1000
    void setPreviewFeature(PreviewFeature, bool enable) override { ignores_libraries = enable; }
#endif
#if STANDIN_VERSION >= 806
    void setMaxAuxStreams(int32_t streams) override { may_use_other_streams = streams != 0; }
#endif
#if STANDIN_VERSION >= 1000
    void setProgressMonitor(IProgressMonitor* given) override { monitor = given; }

    IProgressMonitor* monitor = nullptr;
#endif

    Counted counted{"builder config"};
    bool fp16 = false, int8 = false, keeps_precisions = false;
    bool ignores_libraries = STANDIN_VERSION >= 806;
    bool may_use_other_streams = STANDIN_VERSION >= 806;
    size_t workspace = 0;
    size_t earlier_builds = 0;
    uint32_t tactics = NV_TENSORRT_MAJOR >= 10 ? 0 : kCublas | kCudnn;

    bool uses(uint32_t library) const { return !ignores_libraries && (tactics & library) != 0; }
};

struct Builder final : IBuilder {
    explicit Builder(ILogger& given) : logger(given) {}
    ~Builder() override {
        require(Counted::alive("network") + Counted::alive("builder config") == 0,
                "a builder was released before what it made");
    }

    INetworkDefinition* createNetworkV2(uint32_t flags) override {
        auto* network = new Network;
        network->explicit_batch = (flags & 1U) != 0 || NV_TENSORRT_MAJOR >= 10;
        return network;
    }

    IBuilderConfig* createBuilderConfig() override { return new Config; }

#if STANDIN_VERSION >= 800
    IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) override {
        Plan plan;
        return build(static_cast<Network&>(network), static_cast<Config&>(config), plan)
                   ? new HostMemory(plan.serialise())
                   : nullptr;
    }
#else
    void setMaxBatchSize(int) override {}

    ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) override {
        Plan plan;
        return build(static_cast<Network&>(network), static_cast<Config&>(config), plan) ? unloaded_engine(plan, logger)
                                                                                         : nullptr;
    }
#endif

    // The error that the real builder gives, by users' reports. It is empty if there is none.
    static std::string obstacle_to(const Graph& graph, const Config& config, bool int8) {
        const std::string no_way = "Could not find any implementation for node ";
        if (has_operator(graph, "uantizeLinear") && !int8) {
            return "Int8 precision has been set for a layer or layer output, but int8 is not configured in the builder";
        }
        if (has_fault("no-int8-kernel") && int8) return no_way + "QuantizeLinear + Conv";
        if (has_fault("builder-cuda-error"))
            return "Error Code 1: Cuda Runtime (the launch timed out and was terminated)";
        if (has_fault("no-mixed-kernel") && config.keeps_precisions) return no_way + "Conv";
        if (has_fault("no-kernel")) return no_way + "Conv";
        if (has_fault("needs-cudnn") && !config.uses(kCudnn)) return no_way + "Conv";
        if (has_fault("needs-cublas") && !config.uses(kCublas)) return no_way + "MatMul";
        const bool pools_need_cudnn = STANDIN_VERSION >= 800 && STANDIN_VERSION < 804;
        if (pools_need_cudnn && has_operator(graph, "Pool") && !config.uses(kCudnn)) return no_way + "MaxPool";
        if (has_fault("needs-workspace") && config.workspace < kLargeWorkspace) {
            return STANDIN_VERSION >= 800 ? no_way + "ArgMax_260."
                                          : no_way + "[TopK], try increasing the workspace size; OutOfMemory Error";
        }
        return "";
    }

    static bool is_kept_in_fp32(const NetworkLayer& layer, const Config& config) {
        const bool gives_half = layer.outputs.front()->port.element == kHalf;
        require(!(gives_half && layer.gives_fp32), "a layer was told to give FP32 as an output that is FP16");
        return config.keeps_precisions && layer.computes_in_fp32 && (layer.gives_fp32 || gives_half);
    }

    static bool may_use_fp16(const Network& network, const Config& config) {
        const auto is_free = [&](const NetworkLayer& layer) {
            return layer.outputs.front()->port.element == kFloat && !is_kept_in_fp32(layer, config);
        };
        const bool has_free_layer = std::any_of(network.layers.begin(), network.layers.end(), is_free);
        return config.fp16 && (!config.keeps_precisions || has_free_layer || network.has_half_weights);
    }

    bool build(const Network& network, const Config& config, Plan& plan) {
        current_context("a build");
        require(network.parsers == 1, "the parser owns the weights, and must live through the build");
        require(config.workspace > 0, "no limit was set on the workspace");
        require(!config.may_use_other_streams, "an engine that may run on streams of its own, outside its turn");
        const auto graph = Graph::open(network.onnx);
        const bool int8 = STANDIN_VERSION >= 1100 ? has_operator(*graph, "uantizeLinear") : config.int8;
        const char* libraries = config.uses(kCublas) ? "all" : config.uses(kCudnn) ? "cudnn" : "none";
        const bool fp16 = STANDIN_VERSION >= 1100 ? network.has_half_weights : may_use_fp16(network, config);
        log("build", nullptr,
            std::string(int8   ? "int8"
                        : fp16 ? "fp16"
                               : "fp32") +
                " libraries=" + libraries + " timings=" + std::to_string(config.earlier_builds));
        log("workspace", nullptr, std::to_string(config.workspace >> 20));
        while (is_build_held()) usleep(10000);
        if (has_fault("builder-crash")) std::raise(SIGKILL);
        if (has_fault("builder-oom")) {
            complain(logger, "Error Code 2: OutOfMemory (no further information)");
            return false;
        }
        const std::string obstacle = obstacle_to(*graph, config, int8);
        if (!obstacle.empty()) {
            complain(logger, obstacle);
            return false;
        }
#if STANDIN_VERSION >= 1000
        if (config.monitor != nullptr) {
            config.monitor->phaseStart("Building engine", nullptr, 1);
            config.monitor->stepComplete("Building engine", 0);
            config.monitor->phaseFinish("Building engine");
        }
#endif
        plan.onnx = network.onnx;
        plan.fields = {{"version", std::to_string(STANDIN_VERSION_NUMBER)},
                       {"compute", compute_capability()},
                       {"fp16", fp16 ? "1" : "0"},
                       {"int8", int8 ? "1" : "0"},
                       {"typed", STANDIN_VERSION >= 1100 ? "1" : "0"},
                       {"implicit", network.explicit_batch ? "0" : "1"}};
        for (size_t index = 0; index < network.layers.size(); ++index) {
            if (is_kept_in_fp32(network.layers[index], config))
                plan.fields["fp32 layer " + std::to_string(index)] = "1";
        }
        for (const auto* tensors : {&network.inputs, &network.outputs}) {
            for (const Tensor& tensor : *tensors) {
                require(STANDIN_VERSION >= 1100 || config.fp16 || tensor.port.element != kHalf,
                        "an FP16 tensor without the FP16 flag");
                plan.fields["type " + tensor.port.name] = std::to_string(tensor.port.element);
            }
        }
        return true;
    }

    Counted counted{"builder"};
    ILogger& logger;
};

}  // namespace
}  // namespace standin

void* createInferBuilder_INTERNAL(void* logger, int32_t version) {
    standin::require_version(version);
    return static_cast<nvinfer1::IBuilder*>(new standin::Builder(*static_cast<nvinfer1::ILogger*>(logger)));
}
