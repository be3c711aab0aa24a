// An ONNX graph that computes on the CPU, and the stand-ins' plan format around it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace standin {

// ONNX's numbers.
enum Element { kFloat = 1, kUint8 = 2, kInt32 = 6, kInt64 = 7, kHalf = 10 };

struct Port {
    std::string name;
    bool is_input = false;
    int element = 0;
    std::vector<int64_t> shape;

    bool is_dynamic() const;
    size_t elements() const;
    size_t bytes() const;
};

struct Layer {
    std::vector<std::string> inputs, outputs;
};

class Graph {
public:
    // Null if the bytes are not ONNX.
    static std::shared_ptr<Graph> open(const std::string& onnx);
    ~Graph();
    // Gives the outputs the shapes that follow from the inputs'.
    void resolve(std::vector<Port>& ports);
    // Reads the inputs from their memory and writes the outputs, each in its port's element type.
    void run(const std::vector<Port>& ports, const std::vector<char*>& memory);

    // What the parser of that version, such as 802, has against a node whose operator it knows; or nothing.
    std::string objection(int version);

    bool has_half_weights = false;
    // The inputs, then the outputs.
    std::vector<Port> ports;
    // Each node's domain and operator.
    std::vector<std::pair<std::string, std::string>> nodes;
    // Each node's tensors.
    std::vector<Layer> layers;

private:
    void* handle_ = nullptr;
};

// "ptrt", lines of key=value, an empty line, and then the ONNX file. The keys: version, compute,
// fp16, int8, typed, implicit, profiles, plugin, size, "fp32 layer INDEX" for one that is kept out of FP16, and
// "type NAME" for a port that differs from the file.
struct Plan {
    std::map<std::string, std::string> fields;
    std::string onnx;

    // Empty if it has no such key.
    std::string field(const std::string& key) const;
    std::string serialise() const;
    bool parse(const std::string& bytes);
};

}  // namespace standin
