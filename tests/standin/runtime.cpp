// The runtime's half of libnvinfer.so.

#include <algorithm>
#include <chrono>
#include <thread>

#include "damage.h"
#include "execution.h"
#include "tensorrt.h"

namespace standin {
namespace {

constexpr int kLargestDynamicExtent = 1280;

// Up to 8.2, the FP16 kernel of the plugin EfficientNMS gives each score less 1.
void lower_scores(const std::vector<Port>& ports, const std::vector<char*>& memory) {
    for (size_t index = 0; index < ports.size(); ++index) {
        if (ports[index].is_input || ports[index].element != kFloat || ports[index].shape.size() != 2) continue;
        auto* scores = reinterpret_cast<float*>(memory[index]);
        std::for_each(scores, scores + ports[index].elements(), [](float& score) { score -= score > 0 ? 1 : 0; });
    }
}

struct Engine final : ICudaEngine {
    Engine(Plan given, ILogger& given_logger)
        : plan(std::move(given)), logger(given_logger), graph(Graph::open(plan.onnx)), ports(graph->ports) {
        implicit = plan.fields["implicit"] == "1";
        profiles = plan.fields.count("profiles") != 0 ? std::stoi(plan.fields["profiles"]) : 1;
        for (Port& port : ports) {
            const auto type = plan.fields.find("type " + port.name);
            port.element = type == plan.fields.end() ? as_supported(port.element) : std::stoi(type->second);
        }
        const auto is_dynamic = [](const Port& port) { return port.is_dynamic(); };
        if (!ports[0].is_dynamic() && std::any_of(ports.begin(), ports.end(), is_dynamic)) graph->resolve(ports);
    }

    ~Engine() override {
        require(contexts == 0, "an engine was released before its context");
        if (allocator == nullptr) return;
        --*runtime_engines;
#if STANDIN_VERSION >= 802
        allocator->deallocate(weights);
#else
        allocator->free(weights);
#endif
    }

    // The order of bindings is not that of the ONNX file, and nobody may count on it.
    size_t port_of(int binding) const {
        require(binding >= 0 && static_cast<size_t>(binding) < ports.size(),
                "a binding that is not of the first profile");
        return binding == 0 ? 0 : ports.size() - static_cast<size_t>(binding);
    }

    size_t port_named(const char* name) const {
        const auto found =
            std::find_if(ports.begin(), ports.end(), [&](const Port& port) { return port.name == name; });
        require(found != ports.end(), "a tensor that the engine does not have");
        return static_cast<size_t>(found - ports.begin());
    }

    Dims dims_of(const Port& port) const {
        require(!implicit || port.shape.at(0) == 1,
                "with an implicit batch, " + port.name + " must have a first axis of 1");
        Dims dims{};
        for (size_t axis = implicit ? 1 : 0; axis < port.shape.size(); ++axis)
            dims.d[dims.nbDims++] = static_cast<int32_t>(port.shape[axis]);
        return dims;
    }

    IExecutionContext* new_context();
    IHostMemory* serialize() const override { return new HostMemory(plan.serialise()); }
    size_t scratch_bytes() const { return 4096 + plan.onnx.size() / 8; }
#if STANDIN_VERSION < 1100
    size_t getDeviceMemorySize() const override { return scratch_bytes(); }
#endif
#if STANDIN_VERSION >= 1001
    int64_t getDeviceMemorySizeV2() const override { return static_cast<int64_t>(scratch_bytes()); }
#endif
#if STANDIN_VERSION >= 1000
    IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy) override {
        require(strategy == ExecutionContextAllocationStrategy::kUSER_MANAGED,
                "a context with scratch memory of its own");
        return new_context();
    }
    int32_t getNbIOTensors() const override { return static_cast<int32_t>(ports.size()); }
    const char* getIOTensorName(int32_t index) const override { return ports[port_of(index)].name.c_str(); }
    TensorIOMode getTensorIOMode(const char* name) const override {
        return ports[port_named(name)].is_input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
    }
    DataType getTensorDataType(const char* name) const override { return data_type(ports[port_named(name)].element); }
    TensorFormat getTensorFormat(const char*) const override { return TensorFormat::kLINEAR; }
    Dims getTensorShape(const char* name) const override { return dims_of(ports[port_named(name)]); }
#else
    IExecutionContext* createExecutionContextWithoutDeviceMemory() override { return new_context(); }
    int getNbOptimizationProfiles() const override { return profiles; }
    int getNbBindings() const override { return static_cast<int>(ports.size()) * profiles; }
    const char* getBindingName(int index) const override { return ports[port_of(index)].name.c_str(); }
    bool bindingIsInput(int index) const override { return ports[port_of(index)].is_input; }
    DataType getBindingDataType(int index) const override { return data_type(ports[port_of(index)].element); }
    TensorFormat getBindingFormat(int) const override { return TensorFormat::kLINEAR; }
    Dims getBindingDimensions(int index) const override { return dims_of(ports[port_of(index)]); }
#if STANDIN_VERSION >= 700
    bool hasImplicitBatchDimension() const override { return implicit; }
#endif
#endif

    Counted counted{"engine"};
    int* runtime_engines = nullptr;
    const void* device = current_context("an engine");
    Plan plan;
    ILogger& logger;
    std::shared_ptr<Graph> graph;
    std::vector<Port> ports;
    bool implicit = false;
    int profiles = 1;
    int contexts = 0;
    IGpuAllocator* allocator = nullptr;
    void* weights = nullptr;
};

// STANDIN_NODE_MS is what each node of a graph costs. A builder takes most of the GPU for itself.
void take_time(const Graph& graph) {
    const std::string node_ms = variable("STANDIN_NODE_MS");
    const size_t own_ms = node_ms.empty() ? 0 : std::stoul(node_ms) * graph.nodes.size();
    std::this_thread::sleep_for(std::chrono::milliseconds(own_ms + (is_build_held() ? 100 : 0)));
}

struct Context final : IExecutionContext {
    explicit Context(Engine& given) : engine(given), ports(given.ports), addresses(ports.size()) { ++engine.contexts; }
    ~Context() override {
        require(!execution->is_running(), "a context was released before its work was waited for");
        --engine.contexts;
    }

    void setDeviceMemory(void* memory) override {
        require(!execution->is_running(), "a context was given other scratch memory while it was running");
        scratch = reinterpret_cast<uint64_t>(memory);
    }
#if STANDIN_VERSION >= 1001
    void setDeviceMemoryV2(void* memory, int64_t size) override {
        require(size >= engine.getDeviceMemorySizeV2(), "too little scratch memory");
        setDeviceMemory(memory);
    }
#endif
#if STANDIN_VERSION >= 1000
    Dims getTensorShape(const char* name) const override { return engine.dims_of(ports[engine.port_named(name)]); }
    bool setInputShape(const char* name, const Dims& dims) override { return set_shape(engine.port_named(name), dims); }
    bool setTensorAddress(const char* name, void* address) override {
        addresses[engine.port_named(name)] = reinterpret_cast<uint64_t>(address);
        return reinterpret_cast<uint64_t>(address) % 256 == 0;
    }
    bool enqueueV3(cudaStream_t stream) override { return run(stream); }
#else
    Dims getBindingDimensions(int index) const override { return engine.dims_of(ports[engine.port_of(index)]); }
    bool setBindingDimensions(int index, Dims dims) override { return set_shape(engine.port_of(index), dims); }
    bool enqueue(int batch, void** bindings, cudaStream_t stream, cudaEvent_t*) override {
        require(engine.implicit && batch == 1, "enqueue on an engine with an explicit batch");
        return run_with(bindings, stream);
    }
    bool enqueueV2(void** bindings, cudaStream_t stream, cudaEvent_t*) override {
        require(!engine.implicit, "enqueueV2 on an engine with an implicit batch");
        return run_with(bindings, stream);
    }
    bool run_with(void** bindings, cudaStream_t stream) {
        for (size_t index = 0; index < ports.size(); ++index)
            addresses[engine.port_of(static_cast<int>(index))] = reinterpret_cast<uint64_t>(bindings[index]);
        return run(stream);
    }
#endif

    bool set_shape(size_t port, const Dims& dims) {
        require(engine.ports[port].is_input && engine.ports[port].is_dynamic(),
                "setting the shape of what is not a dynamic input");
        if (*std::max_element(dims.d, dims.d + dims.nbDims) > kLargestDynamicExtent) {
            complain(engine.logger, "Supplied binding dimension exceeds the profile's maximum of 1280");
            return false;
        }
        require(static_cast<size_t>(dims.nbDims) == ports[port].shape.size(),
                "a shape of another rank than the input's");
        ports[port].shape.assign(dims.d, dims.d + dims.nbDims);
        const auto is_open = [](const Port& other) { return other.is_input && other.is_dynamic(); };
        if (std::none_of(ports.begin(), ports.end(), is_open)) engine.graph->resolve(ports);
        return true;
    }

    bool run(cudaStream_t stream) {
        require(current_context("enqueue") == engine.device, "an engine was enqueued with another device's context");
        for (const Port& port : ports) require(!port.is_dynamic(), "an enqueue before the input's shape was set");
        const auto& nodes = engine.graph->nodes;
        const bool synchronises = std::any_of(nodes.begin(), nodes.end(), [](const auto& node) {
            return node.second == "NonZero" || (node.second == "NonMaxSuppression" && STANDIN_VERSION >= 805);
        });
        const std::string refusal =
            execution->enqueue({ports, addresses, scratch, engine.scratch_bytes(), nodes.size(), synchronises}, stream);
        if (!refusal.empty()) complain(engine.logger, refusal);
        return refusal.empty();
    }

    void compute(const std::vector<Port>& given, const std::vector<char*>& memory) {
        engine.graph->run(given, memory);
        take_time(*engine.graph);
        damage(engine.plan, *engine.graph, given, memory);
        auto& fields = engine.plan.fields;
        if (STANDIN_VERSION < 804 && fields["plugin"] == "EfficientNMS_TRT" && fields["fp16"] == "1")
            lower_scores(given, memory);
        for (size_t index = 0; index < given.size() && has_fault("nan"); ++index) {
            if (!given[index].is_input) std::fill_n(memory[index], given[index].bytes(), '\xff');
        }
    }

    Counted counted{"context"};
    Engine& engine;
    std::vector<Port> ports;
    std::vector<uint64_t> addresses;
    uint64_t scratch = 0;
    std::unique_ptr<Execution> execution =
        Execution::create([this](const auto& given, const auto& memory) { compute(given, memory); });
};

IExecutionContext* Engine::new_context() { return new Context(*this); }

struct Runtime final : IRuntime {
    explicit Runtime(ILogger& given) : logger(given) {}
    ~Runtime() override { require(engines == 0, "a runtime was released before its engines"); }
    void setGpuAllocator(IGpuAllocator* given) override { allocator = given; }

    ICudaEngine* deserializeCudaEngine(const void* bytes, size_t size) override {
        require(current_context("deserializeCudaEngine") == device, "a runtime was used with another device's context");
        require(allocator != nullptr, "an engine whose memory nobody counts");
        log("deserializeCudaEngine");
        Plan plan;
        if (!plan.parse(std::string(static_cast<const char*>(bytes), size))) return refuse("Magic tag does not match");
        // Only the first, so that a plan which is built in its place then loads.
        const bool seems_foreign = has_fault("foreign-plan") && !std::exchange(has_refused, true);
        if (plan.fields["version"] != std::to_string(STANDIN_VERSION_NUMBER) || seems_foreign) {
            return refuse("Version tag does not match. Note: Current Version: 205, Serialized Engine Version: 213");
        }
        if (plan.fields["compute"] != compute_capability()) {
            return refuse("The engine plan file is generated on an incompatible device, expecting compute " +
                          compute_capability() + " got compute " + plan.fields["compute"]);
        }
        if (plan.fields.count("plugin") != 0 && !has_plugin(plan.fields["plugin"])) {
            return refuse("getPluginCreator could not find plugin " + plan.fields["plugin"] + " version 1");
        }
        void* weights = allocator->allocate(plan.onnx.size() / 2, 512, 0);
        if (weights == nullptr) return refuse("OutOfMemory");
        auto* engine = new Engine(plan, logger);
        engine->allocator = allocator;
        engine->weights = weights;
        engine->runtime_engines = &++engines;
        return engine;
    }

    ICudaEngine* refuse(const std::string& cause) {
        complain(logger, cause);
        complain(logger, "Engine deserialization failed");
        return nullptr;
    }

    Counted counted{"runtime"};
    int engines = 0;
    const void* device = current_context("createInferRuntime");
    ILogger& logger;
    IGpuAllocator* allocator = nullptr;
    bool has_refused = false;
};

}  // namespace

ICudaEngine* unloaded_engine(const Plan& plan, ILogger& logger) { return new Engine(plan, logger); }

}  // namespace standin

int32_t getInferLibVersion() { return STANDIN_VERSION_NUMBER; }

void* createInferRuntime_INTERNAL(void* logger, int32_t version) {
    standin::require_version(version);
    standin::log("createInferRuntime");
    return static_cast<nvinfer1::IRuntime*>(new standin::Runtime(*static_cast<nvinfer1::ILogger*>(logger)));
}
