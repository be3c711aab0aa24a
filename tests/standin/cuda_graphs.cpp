// libcuda's graphs, with each entry point only in the versions that have it.

#include "cuda.h"

using namespace standin;

namespace {

struct Graph {
    Counted counted{"graph"};
    std::vector<Operation> operations;
};

struct Executable {
    Counted counted{"executable graph"};
    std::vector<Operation> operations;
    int unfinished = 0;
};

int instantiate(const char* call, Executable** executable, const Graph* graph) {
    require_no_capture(call);
    if (graph == nullptr) return kInvalidValue;
    require(!graph->operations.empty(), "instantiating an empty graph");
    *executable = new Executable;
    (*executable)->operations = graph->operations;
    return enter(call);
}

}  // namespace

extern "C" {

#if CUDA_VERSION >= 10010
int cuStreamBeginCapture_v2(void* handle, int mode) {
    require(mode == 1, "a capture that is not thread-local would make other threads' allocations fail");
    Stream& stream = Stream::of(handle, __func__);
    stream.begin_capture();
    if (has_fault("capture-refused") || (has_fault("capture-refused-later") && !is_child()))
        stream.invalidate_capture();
    return enter(__func__, handle);
}
#endif

int cuStreamEndCapture(void* handle, Graph** graph) {
    std::vector<Operation> operations;
    const bool is_valid = Stream::of(handle, __func__).end_capture(operations);
    *graph = is_valid ? new Graph : nullptr;
    if (is_valid) (*graph)->operations = operations;
    const int status = enter(__func__, handle);
    return is_valid ? status : kCaptureInvalidated;
}

int cuGraphInstantiate(Executable** executable, const Graph* graph, void**, char*, size_t) {
    return instantiate(__func__, executable, graph);
}

#if CUDA_VERSION >= 11000
int cuGraphInstantiate_v2(Executable** executable, const Graph* graph, void**, char*, size_t) {
    return instantiate(__func__, executable, graph);
}
#endif

#if CUDA_VERSION >= 11040
int cuGraphInstantiateWithFlags(Executable** executable, const Graph* graph, unsigned long long flags) {
    return flags == 0 ? instantiate(__func__, executable, graph) : kInvalidValue;
}
#endif

int cuGraphLaunch(Executable* executable, void* handle) {
    Stream& stream = Stream::of(handle, __func__);
    maybe_crash("graph");
    spend(has_fault("graph-slow") ? 100 : 0.02);
    const int status = enter(__func__, handle);
    if (has_fault("graph-wrong")) return status;
    for (const Operation& operation : executable->operations) {
        if (!operation(stream)) return kLaunchOutOfResources;
    }
    ++executable->unfinished;
    stream.queue(
        {}, [] {}, [=] { --executable->unfinished; });
    return status;
}

int cuGraphDestroy(Graph* graph) {
    delete graph;
    return enter(__func__);
}

int cuGraphExecDestroy(Executable* executable) {
    require(executable->unfinished == 0, "a graph was destroyed before its work was waited for");
    delete executable;
    return enter(__func__);
}

}  // extern "C"
