// The builder's half of libnvinfer.so.

#include <csignal>

#include "execution.h"
#include "tensorrt.h"

namespace standin {
namespace {

constexpr uint32_t kLibraryTactics = 7;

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
    void setFlag(BuilderFlag) override { fp16 = true; }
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
#if STANDIN_VERSION >= 1000
    void setMaxAuxStreams(int32_t) override {}
    void setProgressMonitor(IProgressMonitor* given) override { monitor = given; }

    IProgressMonitor* monitor = nullptr;
#endif

    Counted counted{"builder config"};
    bool fp16 = false;
    size_t workspace = 0;
    size_t earlier_builds = 0;
    uint32_t tactics = NV_TENSORRT_MAJOR >= 10 ? 0 : kLibraryTactics;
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

    bool build(const Network& network, const Config& config, Plan& plan) {
        current_context("a build");
        require(network.parsers == 1, "the parser owns the weights, and must live through the build");
        require(config.workspace > 0, "no limit was set on the workspace");
        const bool libraries = (config.tactics & kLibraryTactics) != 0;
        const bool fp16 = STANDIN_VERSION >= 1100 ? network.has_half_weights : config.fp16;
        log("build", nullptr,
            std::string(fp16 ? "fp16" : "fp32") + " libraries=" + (libraries ? "1" : "0") +
                " timings=" + std::to_string(config.earlier_builds));
        if (has_fault("builder-crash")) std::raise(SIGKILL);
        if (has_fault("builder-oom")) {
            complain(logger, "Error Code 2: OutOfMemory (no further information)");
            return false;
        }
        if (has_fault("needs-cudnn") && !libraries) {
            complain(logger, "Could not find any implementation for node");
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
                       {"compute", "6.2"},
                       {"implicit", network.explicit_batch ? "0" : "1"}};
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
