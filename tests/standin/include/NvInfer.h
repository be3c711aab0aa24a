// The part of TensorRT's C++ interface that a shim could use, with each call present only in the
// versions that have it. Written for these tests; it is not binary compatible with NVIDIA's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "NvInferVersion.h"
#include "cuda_runtime_api.h"

#define STANDIN_VERSION (NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR)
#define STANDIN_VERSION_NUMBER \
    (NV_TENSORRT_MAJOR * (NV_TENSORRT_MAJOR >= 10 ? 10000 : 1000) + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH)

namespace nvinfer1 {

// Up to 7 only destroy() releases an object, and from 10 only delete.
#if STANDIN_VERSION < 800
#define STANDIN_RELEASABLE(Class) \
protected:                        \
    virtual ~Class() = default;   \
                                  \
public:                           \
    virtual void destroy() { delete this; }
#else
#define STANDIN_RELEASABLE(Class) virtual ~Class() = default;
#endif

struct Dims {
    int32_t nbDims;
#if STANDIN_VERSION >= 1000
    int64_t d[8];
#else
    int32_t d[8];
#endif
};

enum class DataType : int32_t { kFLOAT = 0, kHALF = 1, kINT8 = 2, kINT32 = 3 };
enum class TensorFormat : int32_t { kLINEAR = 0 };
#if STANDIN_VERSION < 1100
enum class BuilderFlag : int32_t {
    kFP16 = 0,
    kINT8 = 1,
#if STANDIN_VERSION < 1000
    kSTRICT_TYPES = 4,
#endif
#if STANDIN_VERSION >= 802
    kPREFER_PRECISION_CONSTRAINTS = 11,
#endif
};
#endif

struct ILogger {
    enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };
    virtual void log(Severity severity, const char* text) noexcept = 0;
    virtual ~ILogger() = default;
};

struct IGpuAllocator {
    virtual void* allocate(uint64_t size, uint64_t alignment, uint32_t flags) noexcept = 0;
#if STANDIN_VERSION >= 1000
    virtual bool deallocate(void* memory) noexcept = 0;
#else
    virtual void free(void* memory) noexcept = 0;
#if STANDIN_VERSION >= 802
    virtual bool deallocate(void* memory) noexcept {
        free(memory);
        return true;
    }
#endif
#endif
    virtual ~IGpuAllocator() = default;
};

struct IHostMemory {
    STANDIN_RELEASABLE(IHostMemory)
    virtual void* data() const = 0;
    virtual size_t size() const = 0;
};

#if STANDIN_VERSION >= 1000
enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };
enum class ExecutionContextAllocationStrategy : int32_t { kSTATIC, kON_PROFILE_CHANGE, kUSER_MANAGED };

struct IProgressMonitor {
    virtual void phaseStart(const char* phase, const char* parent, int32_t steps) noexcept = 0;
    virtual bool stepComplete(const char* phase, int32_t step) noexcept = 0;
    virtual void phaseFinish(const char* phase) noexcept = 0;
    virtual ~IProgressMonitor() = default;
};
#endif

struct IExecutionContext {
    STANDIN_RELEASABLE(IExecutionContext)
    virtual void setDeviceMemory(void* memory) = 0;
#if STANDIN_VERSION >= 1001
    virtual void setDeviceMemoryV2(void* memory, int64_t size) = 0;
#endif
#if STANDIN_VERSION >= 1000
    virtual Dims getTensorShape(const char* name) const = 0;
    virtual bool setInputShape(const char* name, const Dims& dims) = 0;
    virtual bool setTensorAddress(const char* name, void* address) = 0;
    virtual bool enqueueV3(cudaStream_t stream) = 0;
#else
    virtual Dims getBindingDimensions(int index) const = 0;
    virtual bool setBindingDimensions(int index, Dims dims) = 0;
    virtual bool enqueue(int batch, void** bindings, cudaStream_t stream, cudaEvent_t* consumed) = 0;
    virtual bool enqueueV2(void** bindings, cudaStream_t stream, cudaEvent_t* consumed) = 0;
#endif
};

struct ICudaEngine {
    STANDIN_RELEASABLE(ICudaEngine)
    virtual IHostMemory* serialize() const = 0;
#if STANDIN_VERSION < 1100
    virtual size_t getDeviceMemorySize() const = 0;
#endif
#if STANDIN_VERSION >= 1001
    virtual int64_t getDeviceMemorySizeV2() const = 0;
#endif
#if STANDIN_VERSION >= 1000
    virtual IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy strategy) = 0;
    virtual int32_t getNbIOTensors() const = 0;
    virtual const char* getIOTensorName(int32_t index) const = 0;
    virtual TensorIOMode getTensorIOMode(const char* name) const = 0;
    virtual DataType getTensorDataType(const char* name) const = 0;
    virtual TensorFormat getTensorFormat(const char* name) const = 0;
    virtual Dims getTensorShape(const char* name) const = 0;
#else
    virtual IExecutionContext* createExecutionContextWithoutDeviceMemory() = 0;
    virtual int getNbOptimizationProfiles() const = 0;
    virtual int getNbBindings() const = 0;
    virtual const char* getBindingName(int index) const = 0;
    virtual bool bindingIsInput(int index) const = 0;
    virtual DataType getBindingDataType(int index) const = 0;
    virtual TensorFormat getBindingFormat(int index) const = 0;
    virtual Dims getBindingDimensions(int index) const = 0;
#if STANDIN_VERSION >= 700
    virtual bool hasImplicitBatchDimension() const = 0;
#endif
#endif
};

struct IRuntime {
    STANDIN_RELEASABLE(IRuntime)
    virtual void setGpuAllocator(IGpuAllocator* allocator) = 0;
    virtual ICudaEngine* deserializeCudaEngine(const void* plan, size_t size) = 0;
};

struct ITensor {
    virtual const char* getName() const = 0;
    virtual DataType getType() const = 0;
#if STANDIN_VERSION < 1100
    virtual void setType(DataType type) = 0;
#endif
    virtual void setAllowedFormats(uint32_t formats) = 0;

protected:
    ~ITensor() = default;
};

struct ILayer {
    virtual int getNbInputs() const = 0;
    virtual int getNbOutputs() const = 0;
    virtual ITensor* getInput(int index) = 0;
    virtual ITensor* getOutput(int index) = 0;
#if STANDIN_VERSION < 1100
    virtual void setPrecision(DataType type) = 0;
    virtual void setOutputType(int index, DataType type) = 0;
#endif

protected:
    ~ILayer() = default;
};

struct INetworkDefinition {
    STANDIN_RELEASABLE(INetworkDefinition)
    virtual int getNbInputs() const = 0;
    virtual int getNbOutputs() const = 0;
    virtual ITensor* getInput(int index) = 0;
    virtual ITensor* getOutput(int index) = 0;
    virtual int getNbLayers() = 0;
    virtual ILayer* getLayer(int index) = 0;
};

#if STANDIN_VERSION >= 800
enum class TacticSource : int32_t { kCUBLAS, kCUBLAS_LT, kCUDNN };

struct ITimingCache {
    STANDIN_RELEASABLE(ITimingCache)
    virtual IHostMemory* serialize() const = 0;
};
#endif
#if STANDIN_VERSION >= 804
enum class MemoryPoolType : int32_t { kWORKSPACE };
#endif
#if STANDIN_VERSION >= 805 && STANDIN_VERSION < 1000
enum class PreviewFeature : int32_t { kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805 = 1 };
#endif

struct IBuilderConfig {
    STANDIN_RELEASABLE(IBuilderConfig)
#if STANDIN_VERSION < 1100
    virtual void setFlag(BuilderFlag flag) = 0;
#endif
#if STANDIN_VERSION < 1000
    virtual void setMaxWorkspaceSize(size_t bytes) = 0;
#endif
#if STANDIN_VERSION >= 800
    virtual uint32_t getTacticSources() const = 0;
    virtual bool setTacticSources(uint32_t sources) = 0;
    virtual ITimingCache* createTimingCache(const void* bytes, size_t size) const = 0;
    virtual bool setTimingCache(const ITimingCache& cache, bool ignore_mismatch) = 0;
    virtual const ITimingCache* getTimingCache() const = 0;
#endif
#if STANDIN_VERSION >= 804
    virtual void setMemoryPoolLimit(MemoryPoolType pool, size_t bytes) = 0;
#endif
#if STANDIN_VERSION >= 805 && STANDIN_VERSION < 1000
    virtual void setPreviewFeature(PreviewFeature feature, bool enable) = 0;
#endif
#if STANDIN_VERSION >= 806
    virtual void setMaxAuxStreams(int32_t streams) = 0;
#endif
#if STANDIN_VERSION >= 1000
    virtual void setProgressMonitor(IProgressMonitor* monitor) = 0;
#endif
};

struct IBuilder {
    STANDIN_RELEASABLE(IBuilder)
    virtual INetworkDefinition* createNetworkV2(uint32_t flags) = 0;
    virtual IBuilderConfig* createBuilderConfig() = 0;
#if STANDIN_VERSION >= 800
    virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) = 0;
#else
    virtual void setMaxBatchSize(int size) = 0;
    virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) = 0;
#endif
};

}  // namespace nvinfer1

extern "C" void* createInferRuntime_INTERNAL(void* logger, int32_t version);
extern "C" void* createInferBuilder_INTERNAL(void* logger, int32_t version);
extern "C" int32_t getInferLibVersion();

namespace nvinfer1 {

inline IRuntime* createInferRuntime(ILogger& logger) {
    return static_cast<IRuntime*>(createInferRuntime_INTERNAL(&logger, STANDIN_VERSION_NUMBER));
}

inline IBuilder* createInferBuilder(ILogger& logger) {
    return static_cast<IBuilder*>(createInferBuilder_INTERNAL(&logger, STANDIN_VERSION_NUMBER));
}

}  // namespace nvinfer1
