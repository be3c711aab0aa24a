// libnvonnxparser.so

#include <NvOnnxParser.h>

#include <cstdio>

#include "tensorrt.h"

namespace standin {
namespace {

struct Error final : nvonnxparser::IParserError {
    const char* desc() const override { return text.c_str(); }
    int node() const override { return index; }

    std::string text;
    int index = -1;
};

bool has_operator(const std::string& domain, const std::string& name) {
    const std::map<std::string, int> since = {
        {"Erf", 701}, {"Expand", 701}, {"ScatterND", 802}, {"HardSwish", 805}, {"ConvInteger", 9999}};
    return (domain.empty() && (since.count(name) == 0 || since.at(name) <= STANDIN_VERSION)) || has_plugin(name);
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
            if (name == "Reshape without allowzero" && STANDIN_VERSION >= 800 && STANDIN_VERSION < 805)
                return fail("Attribute not found: allowzero");
            if (!has_operator(domain, name))
                return fail("Plugin not found, are the plugin name, version, and namespace correct? " + name);
        }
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
