// The runtime's half of libnvinfer.so.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <set>

#include "tensorrt.h"

namespace standin {
namespace {

constexpr int kLargestDynamicExtent = 1280;

// Marks a scratch block as busy from an enqueue until the device has finished it.
void hold_scratch(uint64_t block, bool busy) {
    static std::mutex mutex;
    static std::set<uint64_t> held;
    const std::lock_guard<std::mutex> lock(mutex);
    require(busy ? held.insert(block).second : held.erase(block) == 1, "two engines in one scratch block at once");
}

bool is_broken_on_this_thread() {
    char own[16] = "";
    pthread_getname_np(pthread_self(), own, sizeof own);
    std::ifstream file(variable("STANDIN_BROKEN"));
    std::string named;
    return std::getline(file, named) && named == own;
}

// The first inference that is due to stall lasts until 100 others have overtaken it, or none has for a second.
void stall_once() {
    static std::atomic<int> arrivals{0};
    if (arrivals++ != 0) return;
    for (int seen = 0; seen != arrivals && arrivals <= 100; sleep(1)) seen = arrivals;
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
    size_t getDeviceMemorySize() const override { return 4096 + plan.onnx.size() / 8; }
#if STANDIN_VERSION >= 1001
    int64_t getDeviceMemorySizeV2() const override { return static_cast<int64_t>(getDeviceMemorySize()); }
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
    const Device* device = current;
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

struct Context final : IExecutionContext {
    explicit Context(Engine& given) : engine(given), ports(given.ports), addresses(ports.size()) { ++engine.contexts; }
    ~Context() override {
        require(!is_queued, "a context was released before its work was waited for");
        --engine.contexts;
    }

    void setDeviceMemory(void* memory) override {
        require(!is_queued, "a context was given other scratch memory while it was running");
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
        ports[port].shape.assign(dims.d, dims.d + dims.nbDims);
        engine.graph->resolve(ports);
        return true;
    }

    bool run(cudaStream_t handle) {
        Stream& stream = Stream::of(handle, "enqueue");
        require(current == engine.device, "an engine was enqueued with another device's context");
        if (is_broken_on_this_thread()) {
            complain(engine.logger, "Plugin enqueue failed");
            return false;
        }
        require(!std::exchange(is_queued, true), "a context was enqueued again before its work was waited for");
        std::vector<char*> memory;
        for (size_t index = 0; index < ports.size(); ++index) {
            require(!ports[index].is_dynamic(), "an enqueue before the input's shape was set");
            memory.push_back(device_bytes(addresses[index], ports[index].bytes(), "the tensor " + ports[index].name));
        }
        device_bytes(scratch, engine.getDeviceMemorySize(), "the scratch block");
        hold_scratch(scratch, true);
        log("enqueue", handle, "scratch=" + std::to_string(scratch));
        std::vector<uint64_t> uses = addresses;
        uses.push_back(scratch);
        const auto work = [this, memory, handle, hangs = fault_is_due("hang"), faults = fault_is_due("sticky")] {
            if (hangs) {
                while (true) pause();
            }
            if (fault_is_due("stall")) stall_once();
            if (faults) sticky_error() = 700;
            engine.graph->run(ports, memory);
            for (size_t index = 0; index < ports.size() && has_fault("nan"); ++index) {
                if (!ports[index].is_input) std::fill_n(memory[index], ports[index].bytes(), '\xff');
            }
            log("engine finished", handle);
            hold_scratch(scratch, false);
        };
        stream.queue(uses, work, [this] { is_queued = false; });
        return true;
    }

    Counted counted{"context"};
    Engine& engine;
    std::vector<Port> ports;
    std::vector<uint64_t> addresses;
    uint64_t scratch = 0;
    bool is_queued = false;
};

IExecutionContext* Engine::new_context() { return new Context(*this); }

struct Runtime final : IRuntime {
    explicit Runtime(ILogger& given) : logger(given) {}
    ~Runtime() override { require(engines == 0, "a runtime was released before its engines"); }
    void setGpuAllocator(IGpuAllocator* given) override { allocator = given; }

    ICudaEngine* deserializeCudaEngine(const void* bytes, size_t size) override {
        require_context("deserializeCudaEngine");
        require(current == device, "a runtime was used with another device's context");
        require(allocator != nullptr, "an engine whose memory nobody counts");
        log("deserializeCudaEngine");
        Plan plan;
        if (!plan.parse(std::string(static_cast<const char*>(bytes), size))) return refuse("Magic tag does not match");
        // Only the first, so that a plan which is built in its place then loads.
        const bool seems_foreign = has_fault("foreign-plan") && !std::exchange(has_refused, true);
        if (plan.fields["version"] != std::to_string(STANDIN_VERSION_NUMBER) || seems_foreign) {
            return refuse("Version tag does not match. Note: Current Version: 205, Serialized Engine Version: 213");
        }
        if (plan.fields["compute"] != "6.2") {
            return refuse(
                "The engine plan file is generated on an incompatible device, expecting compute 6.2 got compute " +
                plan.fields["compute"]);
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
    const Device* device = current;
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
    standin::require_context("createInferRuntime");
    standin::log("createInferRuntime");
    return static_cast<nvinfer1::IRuntime*>(new standin::Runtime(*static_cast<nvinfer1::ILogger*>(logger)));
}
