// How the stand-in TensorRT gets an engine's work onto a stream. `execution.cpp` does that on the
// stand-in driver's own streams, and `execution_on_driver.cpp` through any libcuda's public calls.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "network.h"

namespace standin {

// What one enqueue is given. A graph that is captured from it keeps a copy.
struct Bindings {
    std::vector<Port> ports;
    std::vector<uint64_t> addresses;
    uint64_t scratch = 0;
    size_t scratch_bytes = 0;
    size_t layers = 0;
    // Its shapes depend on the picture, so it waits for the device while it is being enqueued.
    bool synchronises = false;
};

// One execution context's.
class Execution {
public:
    // Computes the outputs from the inputs, given each port's memory.
    using Compute = std::function<void(const std::vector<Port>&, const std::vector<char*>&)>;

    static std::unique_ptr<Execution> create(Compute compute);
    virtual ~Execution() = default;
    // Returns why it cannot, or nothing.
    virtual std::string enqueue(const Bindings& bindings, void* stream) = 0;
    virtual bool is_running() const = 0;
};

// Identifies the calling thread's CUDA context. Aborts if it has none.
const void* current_context(const std::string& call);

}  // namespace standin
