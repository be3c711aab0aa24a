// libnvonnxparser.so

#include <NvOnnxParser.h>

#include <algorithm>
#include <cstdio>

#include "operators.h"
#include "tensorrt.h"

namespace standin {
namespace {

struct Error final : nvonnxparser::IParserError {
    const char* desc() const override { return text.c_str(); }
    int node() const override { return index; }

    std::string text;
    int index = -1;
};

bool has_operator(const std::string& name) {
    const auto has_it = [&](const Addition& added) {
        const std::string operators = std::string(" ") + added.operators;
        return added.version <= STANDIN_VERSION && operators.find(" " + name + " ") != std::string::npos;
    };
    // As in the real parsers, the domain is not looked at.
    return std::any_of(std::begin(kAdditions), std::end(kAdditions), has_it) || has_plugin(name);
}

struct Parser final : nvonnxparser::IParser {
    explicit Parser(Network& given) : network(given) { ++network.parsers; }
    ~Parser() override { --network.parsers; }
    int getNbErrors() const override { return error.text.empty() ? 0 : 1; }
    const nvonnxparser::IParserError* getError(int) const override { return &error; }

    bool parse(const void* onnx, size_t size) override {
        log("parse");
        // The real one chatters on standard output too.
        std::puts("ONNX IR version: 0.0.4");
        network.onnx.assign(static_cast<const char*>(onnx), size);
        const auto graph = Graph::open(network.onnx);
        if (!graph) return fail("Failed to parse the ONNX model");
        if (network.explicit_batch != (NV_TENSORRT_MAJOR > 6))
            return fail("This parser does not support this kind of batch dimension");
        for (const auto& [domain, name] : graph->nodes) {
            ++error.index;
            if (!has_operator(name))
                return fail("Plugin not found, are the plugin name, version, and namespace correct? " + name);
        }
        const std::string objection = graph->objection(STANDIN_VERSION);
        if (!objection.empty()) return fail(objection);
        network.has_half_weights = graph->has_half_weights;
        for (const Port& port : graph->ports) {
            if (port.is_input && port.is_dynamic())
                return fail("Network has dynamic inputs, but no optimization profile has been defined");
            Tensor& tensor = (port.is_input ? network.inputs : network.outputs).emplace_back();
            tensor.port = port;
            tensor.port.element = as_supported(port.element);
        }
        return true;
    }

    bool fail(const std::string& text) {
        error.text = text;
        return false;
    }

    Counted counted{"parser"};
    Network& network;
    Error error;
};

}  // namespace
}  // namespace standin

void* createNvOnnxParser_INTERNAL(void* network, void*, int version) {
    standin::require_version(version);
    auto& definition = *static_cast<nvinfer1::INetworkDefinition*>(network);
    return static_cast<nvonnxparser::IParser*>(new standin::Parser(static_cast<standin::Network&>(definition)));
}
