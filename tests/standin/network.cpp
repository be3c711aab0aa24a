#include "network.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core.h"

namespace {

struct Values {
    size_t rank;
    size_t shape[8];
    const float* data;
};

}  // namespace

extern "C" {
void* compute_open(const char* onnx, size_t size);
void compute_close(void* graph);
const char* compute_describe(const void* graph);
const char* compute_objection(void* graph, int version);
void compute_run(void* graph, const Values* inputs, Values* outputs);
}

namespace standin {
namespace {

// By arithmetic, so that it checks the kernel's conversion rather than repeating it.
float from_half(uint16_t bits) {
    const int exponent = bits >> 10 & 31;
    const auto fraction = static_cast<float>(bits & 1023);
    const float magnitude = exponent == 31  ? NAN
                            : exponent == 0 ? std::ldexp(fraction, -24)
                                            : std::ldexp(1024 + fraction, exponent - 25);
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

uint16_t to_half(float value) {
    if (!(std::fabs(value) < 65520.0F)) return 0x7c00;
    const int exponent = std::max(std::ilogb(std::fabs(value) + 1e-30F), -14);
    const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::fabs(value), 10 - exponent)));
    return static_cast<uint16_t>((value < 0 ? 0x8000 : 0) + ((exponent + 14) << 10) + steps);
}

template <typename T>
T& at(char* memory, size_t index) {
    return reinterpret_cast<T*>(memory)[index];
}

float read(int element, char* memory, size_t index) {
    if (element == kHalf) return from_half(at<uint16_t>(memory, index));
    if (element == kUint8) return at<uint8_t>(memory, index);
    if (element == kInt32) return static_cast<float>(at<int32_t>(memory, index));
    if (element == kInt64) return static_cast<float>(at<int64_t>(memory, index));
    return at<float>(memory, index);
}

// An input with no memory is all zeros.
std::vector<Values> compute(void* graph, const std::vector<Port>& ports, const std::vector<char*>& memory) {
    std::vector<std::vector<float>> floats(ports.size());
    std::vector<Values> values(ports.size());
    size_t inputs = 0;
    for (; inputs < ports.size() && ports[inputs].is_input; ++inputs) {
        const Port& port = ports[inputs];
        floats[inputs].resize(port.elements());
        bool has_nan = false;
        for (size_t index = 0; !memory.empty() && index < floats[inputs].size(); ++index) {
            floats[inputs][index] = read(port.element, memory[inputs], index);
            if (std::isnan(floats[inputs][index])) has_nan = true;
        }
        require(!has_nan || sticky_error() != 0 || has_fault("nan"), "the input " + port.name + " was not filled");
        values[inputs] = {port.shape.size(), {}, floats[inputs].data()};
        std::copy(port.shape.begin(), port.shape.end(), values[inputs].shape);
    }
    compute_run(graph, values.data(), values.data() + inputs);
    return values;
}

std::vector<std::string> names_in(const std::string& list) {
    std::vector<std::string> names;
    std::istringstream stream(list);
    for (std::string name; std::getline(stream, name, '|');) names.push_back(name);
    return names;
}

}  // namespace

bool Port::is_dynamic() const { return shape.empty() || *std::min_element(shape.begin(), shape.end()) < 0; }

size_t Port::elements() const {
    size_t count = 1;
    for (const int64_t extent : shape) count *= static_cast<size_t>(extent);
    return count;
}

size_t Port::bytes() const {
    return elements() * (element == kInt64 ? 8 : element == kHalf ? 2 : element == kUint8 ? 1 : 4);
}

std::shared_ptr<Graph> Graph::open(const std::string& onnx) {
    auto graph = std::make_shared<Graph>();
    graph->handle_ = compute_open(onnx.data(), onnx.size());
    if (graph->handle_ == nullptr) return nullptr;
    std::istringstream lines(compute_describe(graph->handle_));
    for (std::string kind, name, rest;
         std::getline(lines, kind, '\t') && std::getline(lines, name, '\t') && std::getline(lines, rest);) {
        if (kind == "half") {
            graph->has_half_weights = true;
            continue;
        }
        if (kind == "layer") {
            graph->layers.push_back({names_in(name), names_in(rest)});
            continue;
        }
        if (kind == "node") {
            graph->nodes.emplace_back(name, rest);
            continue;
        }
        Port port{name, kind == "input", 0, {}};
        std::istringstream numbers(rest);
        numbers >> port.element;
        for (int64_t extent = 0; numbers >> extent;) port.shape.push_back(extent);
        graph->ports.push_back(port);
    }
    return graph;
}

Graph::~Graph() { compute_close(handle_); }

std::string Graph::objection(int version) { return compute_objection(handle_, version); }

void Graph::resolve(std::vector<Port>& given) {
    const std::vector<Values> values = compute(handle_, given, {});
    for (size_t index = 0; index < given.size(); ++index)
        given[index].shape.assign(values[index].shape, values[index].shape + values[index].rank);
}

void Graph::run(const std::vector<Port>& given, const std::vector<char*>& memory) {
    const std::vector<Values> values = compute(handle_, given, memory);
    for (size_t output = 0; output < given.size(); ++output) {
        const Port& port = given[output];
        if (port.is_input) continue;
        require(std::vector<int64_t>(values[output].shape, values[output].shape + values[output].rank) == port.shape,
                "the output " + port.name + " does not have the shape that its file states");
        const size_t elements = port.elements();
        for (size_t index = 0; index < elements; ++index) {
            const float value = values[output].data[index];
            if (port.element == kFloat) at<float>(memory[output], index) = value;
            if (port.element == kHalf) at<uint16_t>(memory[output], index) = to_half(value);
            if (port.element == kInt32) at<int32_t>(memory[output], index) = static_cast<int32_t>(value);
            if (port.element == kInt64) at<int64_t>(memory[output], index) = static_cast<int64_t>(value);
        }
    }
}

std::string Plan::field(const std::string& key) const {
    const auto found = fields.find(key);
    return found == fields.end() ? "" : found->second;
}

std::string Plan::serialise() const {
    std::string bytes = "ptrt\n";
    for (const auto& [key, value] : fields) bytes.append(key).append("=").append(value).append("\n");
    return bytes + "size=" + std::to_string(onnx.size()) + "\n\n" + onnx;
}

bool Plan::parse(const std::string& bytes) {
    const size_t end = bytes.find("\n\n");
    if (bytes.rfind("ptrt\n", 0) != 0 || end == std::string::npos) return false;
    std::istringstream lines(bytes.substr(5, end - 4));
    for (std::string line; std::getline(lines, line);)
        fields[line.substr(0, line.rfind('='))] = line.substr(line.rfind('=') + 1);
    onnx = bytes.substr(end + 2);
    return fields["size"] == std::to_string(onnx.size());
}

}  // namespace standin
