// An engine's work through libcuda's public calls alone, so that the stand-in TensorRT runs over
// NVIDIA's own driver: the inputs come down, a host function computes, and the outputs go up. All
// three can be captured as a graph.

#include "core.h"
#include "execution.h"

extern "C" {
int cuCtxGetCurrent(void** context);
int cuMemHostAlloc(char** pointer, size_t bytes, unsigned flags);
int cuMemFreeHost(char* pointer);
int cuMemcpyDtoHAsync_v2(char* to, uint64_t from, size_t bytes, void* stream);
int cuMemcpyHtoDAsync_v2(uint64_t to, const char* from, size_t bytes, void* stream);
int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, void* stream);
int cuLaunchHostFunc(void* stream, void (*function)(void*), void* data);
}

namespace standin {
namespace {

struct OnDriver final : Execution {
    ~OnDriver() override {
        for (char* buffer : buffers) cuMemFreeHost(buffer);
    }
    bool is_running() const override { return false; }

    std::string enqueue(const Bindings& bindings, void* stream) override {
        int status = 0;
        const auto call = [&](auto function, auto... arguments) {
            if (status == 0) status = function(arguments...);
        };
        // In the first run, which is never captured.
        if (buffers.empty()) {
            ports = bindings.ports;
            for (const Port& port : ports) call(cuMemHostAlloc, &buffers.emplace_back(), port.bytes(), 0U);
        }
        // A scratch block that is too small, or has been freed, shows here.
        call(cuMemsetD8Async, bindings.scratch, static_cast<unsigned char>(0), bindings.scratch_bytes, stream);
        for (size_t index = 0; index < ports.size() && ports[index].is_input; ++index)
            call(cuMemcpyDtoHAsync_v2, buffers[index], bindings.addresses[index], ports[index].bytes(), stream);
        call(cuLaunchHostFunc, stream, run, this);
        for (size_t index = 0; index < ports.size(); ++index) {
            if (!ports[index].is_input)
                call(cuMemcpyHtoDAsync_v2, bindings.addresses[index], buffers[index], ports[index].bytes(), stream);
        }
        return status == 0 ? "" : "Cuda Runtime (error " + std::to_string(status) + ")";
    }

    static void run(void* data) {
        const auto& self = *static_cast<const OnDriver*>(data);
        self.compute(self.ports, self.buffers);
    }

    Compute compute;
    std::vector<Port> ports;
    std::vector<char*> buffers;
};

}  // namespace

std::unique_ptr<Execution> Execution::create(Compute compute) {
    auto execution = std::make_unique<OnDriver>();
    execution->compute = std::move(compute);
    return execution;
}

const void* current_context(const std::string& call) {
    void* context = nullptr;
    require(cuCtxGetCurrent(&context) == 0 && context != nullptr, call + " with no current context");
    return context;
}

}  // namespace standin
