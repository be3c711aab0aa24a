#include "damage.h"

#include <algorithm>
#include <sstream>

#include "core.h"

namespace standin {
namespace {

void zero_outputs(const std::vector<Port>& ports, const std::vector<char*>& memory) {
    for (size_t index = 0; index < ports.size(); ++index) {
        if (!ports[index].is_input) std::fill_n(memory[index], ports[index].bytes(), '\0');
    }
}

// Empty unless the fault has that prefix.
std::string tensor_of_fault(const std::string& prefix) {
    const std::string fault = variable("STANDIN_FAULT");
    return fault.rfind(prefix, 0) == 0 ? fault.substr(prefix.size()) : "";
}

bool touches(const Layer& layer, const std::string& tensor) {
    const auto has_it = [&](const auto& names) { return std::count(names.begin(), names.end(), tensor) > 0; };
    return !tensor.empty() && (has_it(layer.inputs) || has_it(layer.outputs));
}

bool overflows(const Plan& plan, const Graph& graph) {
    std::string tensor = tensor_of_fault("fp16-overflows-at:");
    // A typed graph has the tensor in FP16 under another name.
    if (plan.field("typed") == "1") tensor += "/tasuki_fp16";
    for (size_t index = 0; index < graph.layers.size(); ++index) {
        const bool is_in_fp32 = !plan.field("fp32 layer " + std::to_string(index)).empty();
        if (touches(graph.layers[index], tensor) && !is_in_fp32) return true;
    }
    return false;
}

bool has_faulty_tensor(const Graph& graph) {
    const std::string tensor = tensor_of_fault("finds-nothing-at:");
    const auto touches_it = [&](const Layer& layer) { return touches(layer, tensor); };
    return std::any_of(graph.layers.begin(), graph.layers.end(), touches_it);
}

struct Step {
    std::string output, action;
    size_t axis = 0, first = 0, end = 0;
    float a = 0, b = 0;
};

template <typename Value>
void apply(const Step& step, const Port& port, Value* values) {
    const auto extent = static_cast<size_t>(port.shape.at(step.axis));
    require(step.end <= extent, "damage beyond the end of an axis");
    size_t stride = 1;
    for (size_t later = step.axis + 1; later < port.shape.size(); ++later) {
        stride *= static_cast<size_t>(port.shape[later]);
    }
    const auto a = static_cast<Value>(step.a), b = static_cast<Value>(step.b);
    for (size_t index = 0; index < port.elements(); ++index) {
        const size_t place = index / stride % extent;
        if (place < step.first || place >= step.end) continue;
        Value& value = values[index];
        if (step.action == "set") value = a;
        if (step.action == "add") value += a;
        if (step.action == "exchange") value = value == a ? b : value == b ? a : value;
        if (step.action == "swap" && place == step.first) {
            std::swap(value, values[index + (step.end - 1 - step.first) * stride]);
        }
    }
}

void apply(const std::string& words, const std::vector<Port>& ports, const std::vector<char*>& memory) {
    Step step;
    std::istringstream(words) >> step.output >> step.axis >> step.first >> step.end >> step.action >> step.a >> step.b;
    for (size_t index = 0; index < ports.size(); ++index) {
        const Port& port = ports[index];
        if (port.is_input || port.name != step.output) continue;
        require(port.element == kFloat || port.element == kInt32, "damage to an output of another type");
        if (port.element == kFloat) apply(step, port, reinterpret_cast<float*>(memory[index]));
        if (port.element == kInt32) apply(step, port, reinterpret_cast<int32_t*>(memory[index]));
    }
}

}  // namespace

void damage(const Plan& plan, const Graph& graph, const std::vector<Port>& ports, const std::vector<char*>& memory) {
    const bool is_fp16 = plan.field("fp16") != "0";
    const bool is_int8 = plan.field("int8") == "1";
    const bool finds_nothing =
        has_fault("finds-nothing") || has_faulty_tensor(graph) || (has_fault("int8-finds-nothing") && is_int8) ||
        (is_fp16 && (has_fault("fp16-finds-nothing") || has_fault("no-mixed-kernel") || overflows(plan, graph)));
    if (finds_nothing) zero_outputs(ports, memory);
    std::istringstream steps(is_fp16 ? variable("STANDIN_DAMAGE") : "");
    for (std::string step; std::getline(steps, step, ';');) apply(step, ports, memory);
}

}  // namespace standin
