// TensorRT 6, 7, 8, 10 and 11 behind one C interface; `api.rs` is its other side.
//
// It is linked against nothing: tasuki loads TensorRT's libraries first, and only those that it
// needs. No exception and none of TensorRT's types or enum values cross the interface. What goes
// wrong is told to the logger, and the call returns null or false.

#include <NvInfer.h>
#include <NvInferPlugin.h>
#include <NvOnnxParser.h>

#include <cstdint>
#include <cstring>
#include <exception>
#include <memory>
#include <string>
#include <vector>

// Only a process that builds engines has the parser.
#pragma weak createNvOnnxParser_INTERNAL

#define AT_LEAST(major, minor) (NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= (major)*100 + (minor))
#define EXPORT extern "C" __attribute__((visibility("default")))

#if NV_TENSORRT_MAJOR < 6 || NV_TENSORRT_MAJOR > 11
#error "tasuki supports TensorRT 6 to 11"
#endif

namespace trt = nvinfer1;

struct Hooks {
    void (*log)(int32_t severity, const char* text);
    void* (*allocate)(const void* gpu, uint64_t bytes);
    void (*release)(void* memory);
};

struct TensorDescription {
    const char* name;
    int64_t shape[9];  // With the batch axis; -1 where dynamic.
    int32_t rank;
    int32_t element;  // ONNX's number for the type, or 0.
    bool is_input;
    bool is_linear;
};

struct Names {
    const char* const* names;
    size_t count;
};

struct BuildJob {
    const void* onnx;
    size_t onnx_size;
    const void* timings;
    size_t timings_size;
    Names half_tensors;
    Names overflowing_tensors;
    size_t workspace;
    bool fp16;
    bool int8;
    bool may_use_cudnn;
    bool may_use_cublas;
    void* user;
    void (*deliver)(void* user, bool is_plan, const void* data, size_t size);
    void (*progress)(const char* phase, int32_t step, int32_t steps);
};

enum BuildStatus : int32_t { kBuilt, kNotParsed, kNotBuilt };

namespace {

Hooks hooks;

// Up to 8.0 TensorRT keeps one logger for the whole process, so this one is never freed.
trt::ILogger& logger() {
    struct Logger : trt::ILogger {
        void log(Severity severity, const char* text) noexcept override {
            hooks.log(static_cast<int32_t>(severity), text);
        }
    };
    static Logger* const only = new Logger;
    return *only;
}

void complain(const std::string& text) { logger().log(trt::ILogger::Severity::kERROR, text.c_str()); }

template <typename Result, typename Work>
Result guarded(Result on_failure, Work work) noexcept {
    try {
        return work();
    } catch (const std::exception& error) {
        logger().log(trt::ILogger::Severity::kERROR, error.what());
    } catch (...) {
        logger().log(trt::ILogger::Severity::kERROR, "an unknown exception");
    }
    return on_failure;
}

struct Release {
    template <typename T>
    void operator()(T* object) const {
#if AT_LEAST(8, 0)
        delete object;
#else
        object->destroy();
#endif
    }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

// The driver's own alignment is all that TensorRT ever asks for.
struct Allocator : trt::IGpuAllocator {
    const void* gpu = nullptr;

    void* allocate(uint64_t bytes, uint64_t, uint32_t) noexcept override {
        return bytes == 0 ? nullptr : hooks.allocate(gpu, bytes);
    }
#if !AT_LEAST(10, 0)
    void free(void* memory) noexcept override { hooks.release(memory); }
#endif
#if AT_LEAST(8, 2)
    bool deallocate(void* memory) noexcept override {
        hooks.release(memory);
        return true;
    }
#endif
};

int32_t onnx_element(trt::DataType type) {
    // These numbers have been the same in every version that has the type.
    const int32_t by_number[] = {1, 10, 3, 6, 9, 2, 0, 0, 7};
    const auto number = static_cast<size_t>(type);
    return number < sizeof by_number / sizeof *by_number ? by_number[number] : 0;
}

}  // namespace

// In both, members are released in the reverse of this order, as TensorRT demands.
struct Runtime {
    Allocator allocator;
    Owned<trt::IRuntime> runtime;
};

struct Engine {
    Owned<trt::ICudaEngine> engine;
    Owned<trt::IExecutionContext> context;
    bool implicit_batch = false;
    std::vector<void*> bindings;
};

EXPORT int32_t tasuki_interface_version() noexcept { return 2; }

// In the form of getInferLibVersion().
EXPORT int32_t tasuki_header_version() noexcept {
    return NV_TENSORRT_MAJOR * (AT_LEAST(10, 0) ? 10000 : 1000) + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH;
}

EXPORT bool tasuki_initialise(const Hooks* given) noexcept {
    hooks = *given;
    return guarded(false, [] { return initLibNvInferPlugins(&logger(), ""); });
}

EXPORT Runtime* tasuki_runtime_create(const void* gpu) noexcept {
    return guarded<Runtime*>(nullptr, [&]() -> Runtime* {
        auto made = std::make_unique<Runtime>();
        made->allocator.gpu = gpu;
        made->runtime.reset(trt::createInferRuntime(logger()));
        return made->runtime ? made.release() : nullptr;
    });
}

// A step of its own: without a usable GPU, TensorRT 10 logs an error and returns a wild pointer.
EXPORT void tasuki_runtime_count_memory(Runtime* runtime) noexcept {
    runtime->runtime->setGpuAllocator(&runtime->allocator);
}

EXPORT void tasuki_runtime_destroy(Runtime* runtime) noexcept { delete runtime; }

EXPORT Engine* tasuki_engine_load(Runtime* runtime, const void* plan, size_t size, bool built_here) noexcept {
    return guarded<Engine*>(nullptr, [&]() -> Engine* {
        auto made = std::make_unique<Engine>();
        made->engine.reset(runtime->runtime->deserializeCudaEngine(plan, size));
        if (!made->engine) return nullptr;
        trt::ICudaEngine& engine = *made->engine;
#if AT_LEAST(10, 0)
        made->context.reset(engine.createExecutionContext(trt::ExecutionContextAllocationStrategy::kUSER_MANAGED));
#else
        made->context.reset(engine.createExecutionContextWithoutDeviceMemory());
        made->bindings.resize(static_cast<size_t>(engine.getNbBindings()));
#endif
#if !AT_LEAST(7, 0)
        // Such an engine cannot say. Its stock parser knows only implicit batches, and in another's
        // engine a picture with three axes gives it away.
        int input = 0;
        while (input + 1 < engine.getNbBindings() && !engine.bindingIsInput(input)) ++input;
        made->implicit_batch = built_here || engine.getBindingDimensions(input).nbDims == 3;
#elif !AT_LEAST(10, 0)
        made->implicit_batch = engine.hasImplicitBatchDimension();
#endif
        static_cast<void>(built_here);
        return made->context ? made.release() : nullptr;
    });
}

EXPORT void tasuki_engine_destroy(Engine* engine) noexcept { delete engine; }

// Of the first optimisation profile, which an engine's first context has unasked.
EXPORT int32_t tasuki_tensor_count(const Engine* self) noexcept {
#if AT_LEAST(10, 0)
    return self->engine->getNbIOTensors();
#else
    const int profiles = self->implicit_batch ? 1 : self->engine->getNbOptimizationProfiles();
    return self->engine->getNbBindings() / (profiles > 1 ? profiles : 1);
#endif
}

// `resolved` asks for the shape that follows from the input's, once that is set.
EXPORT void tasuki_tensor_describe(const Engine* self, int32_t index, bool resolved, TensorDescription* out) noexcept {
    const trt::ICudaEngine& engine = *self->engine;
#if AT_LEAST(10, 0)
    out->name = engine.getIOTensorName(index);
    out->is_input = engine.getTensorIOMode(out->name) == trt::TensorIOMode::kINPUT;
    out->element = onnx_element(engine.getTensorDataType(out->name));
    out->is_linear = engine.getTensorFormat(out->name) == trt::TensorFormat::kLINEAR;
    const trt::Dims dims = resolved ? self->context->getTensorShape(out->name) : engine.getTensorShape(out->name);
#else
    out->name = engine.getBindingName(index);
    out->is_input = engine.bindingIsInput(index);
    out->element = onnx_element(engine.getBindingDataType(index));
    out->is_linear = engine.getBindingFormat(index) == trt::TensorFormat::kLINEAR;
    const trt::Dims dims = resolved ? self->context->getBindingDimensions(index) : engine.getBindingDimensions(index);
#endif
    out->rank = 0;
    if (self->implicit_batch) out->shape[out->rank++] = 1;
    for (int axis = 0; axis < dims.nbDims; ++axis) out->shape[out->rank++] = dims.d[axis];
}

// For a dynamic input. `shape` has an extent for each of its axes.
EXPORT bool tasuki_tensor_set_shape(Engine* self, int32_t index, const int32_t* shape) noexcept {
    return guarded(false, [&] {
#if AT_LEAST(10, 0)
        trt::Dims dims = self->engine->getTensorShape(self->engine->getIOTensorName(index));
#else
        trt::Dims dims = self->engine->getBindingDimensions(index);
#endif
        for (int axis = 0; axis < dims.nbDims && axis < 4; ++axis) dims.d[axis] = shape[axis];
#if AT_LEAST(10, 0)
        return self->context->setInputShape(self->engine->getIOTensorName(index), dims);
#else
        return self->context->setBindingDimensions(index, dims);
#endif
    });
}

EXPORT bool tasuki_tensor_bind(Engine* self, int32_t index, void* address) noexcept {
#if AT_LEAST(10, 0)
    return self->context->setTensorAddress(self->engine->getIOTensorName(index), address);
#else
    self->bindings[static_cast<size_t>(index)] = address;
    return true;
#endif
}

EXPORT size_t tasuki_scratch_size(const Engine* self) noexcept {
#if AT_LEAST(10, 1)
    return static_cast<size_t>(self->engine->getDeviceMemorySizeV2());
#else
    return self->engine->getDeviceMemorySize();
#endif
}

EXPORT void tasuki_scratch_set(Engine* self, void* address, size_t size) noexcept {
#if AT_LEAST(10, 1)
    self->context->setDeviceMemoryV2(address, static_cast<int64_t>(size));
#else
    static_cast<void>(size);
    self->context->setDeviceMemory(address);
#endif
}

EXPORT bool tasuki_enqueue(Engine* self, void* handle) noexcept {
    return guarded(false, [&] {
        const auto stream = static_cast<cudaStream_t>(handle);
#if AT_LEAST(10, 0)
        return self->context->enqueueV3(stream);
#else
        if (self->implicit_batch) return self->context->enqueue(1, self->bindings.data(), stream, nullptr);
        return self->context->enqueueV2(self->bindings.data(), stream, nullptr);
#endif
    });
}

namespace {

#if AT_LEAST(10, 0)
// Reports the outermost phase's steps; those inside it are over too quickly to read.
struct Monitor : trt::IProgressMonitor {
    const BuildJob& job;
    std::string outermost;
    int32_t steps = 0;

    explicit Monitor(const BuildJob& given) : job(given) {}
    void phaseStart(const char* phase, const char* parent, int32_t count) noexcept override {
        if (parent != nullptr) return;
        outermost = phase;
        steps = count;
    }
    bool stepComplete(const char* phase, int32_t step) noexcept override {
        if (outermost == phase) job.progress(phase, step + 1, steps);
        return true;
    }
    void phaseFinish(const char*) noexcept override {}
};
#endif

bool parse(nvonnxparser::IParser& parser, const BuildJob& job) {
    if (parser.parse(job.onnx, job.onnx_size)) return true;
    for (int index = 0; index < parser.getNbErrors(); ++index) {
        const nvonnxparser::IParserError& error = *parser.getError(index);
        complain("node " + std::to_string(error.node()) + ": " + error.desc());
    }
    return false;
}

std::vector<trt::ITensor*> inputs_and_outputs(trt::INetworkDefinition& network) {
    const int inputs = network.getNbInputs(), count = inputs + network.getNbOutputs();
    std::vector<trt::ITensor*> tensors;
    tensors.reserve(static_cast<size_t>(count));
    for (int index = 0; index < count; ++index)
        tensors.push_back(index < inputs ? network.getInput(index) : network.getOutput(index - inputs));
    return tensors;
}

// From 11 on, the graph itself says what is computed in which type.
#if !AT_LEAST(11, 0)
// The tensor is null for an input that a layer does without.
bool is_among(const trt::ITensor* tensor, const Names& list) {
    for (size_t index = 0; tensor != nullptr && index < list.count; ++index) {
        if (std::strcmp(tensor->getName(), list.names[index]) == 0) return true;
    }
    return false;
}

bool touches(trt::ILayer& layer, const Names& tensors) {
    for (int index = 0; index < layer.getNbInputs(); ++index) {
        if (is_among(layer.getInput(index), tensors)) return true;
    }
    for (int index = 0; index < layer.getNbOutputs(); ++index) {
        if (is_among(layer.getOutput(index), tensors)) return true;
    }
    return false;
}

// In an FP32 engine that is every layer, and otherwise those that overflow.
void keep_layers_in_fp32(trt::INetworkDefinition& network, trt::IBuilderConfig& config, const BuildJob& job) {
    for (int index = 0; index < network.getNbLayers(); ++index) {
        trt::ILayer& layer = *network.getLayer(index);
        if (job.fp16 && !touches(layer, job.overflowing_tensors)) continue;
        // A layer that gives indices or truth values takes no precision.
        if (layer.getNbOutputs() == 0 || layer.getOutput(0)->getType() != trt::DataType::kFLOAT) continue;
        layer.setPrecision(trt::DataType::kFLOAT);
        if (!is_among(layer.getOutput(0), job.half_tensors)) layer.setOutputType(0, trt::DataType::kFLOAT);
    }
    // Without one of these flags, the builder takes a layer's precision as a hint that it may ignore.
#if AT_LEAST(8, 2)
    config.setFlag(trt::BuilderFlag::kPREFER_PRECISION_CONSTRAINTS);
#else
    config.setFlag(trt::BuilderFlag::kSTRICT_TYPES);
#endif
}

void choose_precision(trt::INetworkDefinition& network, trt::IBuilderConfig& config, const BuildJob& job) {
    const auto ports = inputs_and_outputs(network);
    // An input or an output in FP16 needs the flag, which would then let the builder use FP16 anywhere.
    bool needs_fp16 = job.fp16;
    for (const trt::ITensor* tensor : ports) needs_fp16 = needs_fp16 || tensor->getType() == trt::DataType::kHALF;
    if (needs_fp16) config.setFlag(trt::BuilderFlag::kFP16);
    if (job.int8) config.setFlag(trt::BuilderFlag::kINT8);
    // This goes by the layers' types, so it comes before any type is changed.
    if (job.fp16 ? job.overflowing_tensors.count > 0 : needs_fp16) keep_layers_in_fp32(network, config, job);
    for (trt::ITensor* tensor : ports) {
        if (is_among(tensor, job.half_tensors)) tensor->setType(trt::DataType::kHALF);
    }
}
#endif

void limit_memory(trt::IBuilderConfig& config, const BuildJob& job) {
#if AT_LEAST(8, 4)
    config.setMemoryPoolLimit(trt::MemoryPoolType::kWORKSPACE, job.workspace);
#else
    config.setMaxWorkspaceSize(job.workspace);
#endif
#if AT_LEAST(8, 6)
    config.setMaxAuxStreams(0);
#endif
#if AT_LEAST(8, 0) && !AT_LEAST(10, 0)
    const auto bit = [](trt::TacticSource source) { return 1U << static_cast<int>(source); };
    auto sources = config.getTacticSources();
    if (!job.may_use_cudnn) sources &= ~bit(trt::TacticSource::kCUDNN);
    if (!job.may_use_cublas) sources &= ~(bit(trt::TacticSource::kCUBLAS) | bit(trt::TacticSource::kCUBLAS_LT));
    config.setTacticSources(sources);
#endif
#if AT_LEAST(8, 6) && !AT_LEAST(10, 0)
    // By default, 8.6 leaves the libraries to plugins, whatever the sources say.
    config.setPreviewFeature(trt::PreviewFeature::kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805, !job.may_use_cudnn);
#endif
}

BuildStatus build(const BuildJob& job) {
    const Owned<trt::IBuilder> builder(trt::createInferBuilder(logger()));
    if (!builder) return kNotBuilt;
    // Bit 0 is the explicit batch, which 6's parser cannot do and 10 always has.
    const Owned<trt::INetworkDefinition> network(
        builder->createNetworkV2(AT_LEAST(7, 0) && !AT_LEAST(10, 0) ? 1U : 0U));
    if (!network) return kNotBuilt;
    const Owned<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, logger()));
    if (!parser) return kNotBuilt;
    if (!parse(*parser, job)) return kNotParsed;

        // These two must outlive the configuration that points to them.
#if AT_LEAST(10, 0)
    Monitor monitor(job);
#endif
#if AT_LEAST(8, 0)
    Owned<trt::ITimingCache> timings;
#endif
    const Owned<trt::IBuilderConfig> config(builder->createBuilderConfig());
    if (!config) return kNotBuilt;
#if !AT_LEAST(11, 0)
    choose_precision(*network, *config, job);
#endif
    // Two engines must agree on the layout of what passes between them.
    for (trt::ITensor* tensor : inputs_and_outputs(*network))
        tensor->setAllowedFormats(1U << static_cast<int>(trt::TensorFormat::kLINEAR));
    limit_memory(*config, job);
#if AT_LEAST(10, 0)
    config->setProgressMonitor(&monitor);
#endif

#if AT_LEAST(8, 0)
    timings.reset(config->createTimingCache(job.timings, job.timings_size));
    if (!timings || !config->setTimingCache(*timings, false)) {
        timings.reset(config->createTimingCache(nullptr, 0));
        if (!timings || !config->setTimingCache(*timings, false)) return kNotBuilt;
    }
    const Owned<trt::IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
    // What a build has timed before it fails spares the next attempt that work.
    const Owned<trt::IHostMemory> learned(timings->serialize());
    if (learned) job.deliver(job.user, false, learned->data(), learned->size());
#else
    builder->setMaxBatchSize(1);
    const Owned<trt::ICudaEngine> engine(builder->buildEngineWithConfig(*network, *config));
    const Owned<trt::IHostMemory> plan(engine ? engine->serialize() : nullptr);
#endif
    if (!plan) return kNotBuilt;
    job.deliver(job.user, true, plan->data(), plan->size());
    return kBuilt;
}

}  // namespace

EXPORT BuildStatus tasuki_build(const BuildJob* job) noexcept {
    return guarded(kNotBuilt, [&] { return build(*job); });
}
