#pragma once

#include "NvInfer.h"

extern "C" void* createNvOnnxParser_INTERNAL(void* network, void* logger, int version);

namespace nvonnxparser {

struct IParserError {
    virtual const char* desc() const = 0;
    virtual int node() const = 0;

protected:
    ~IParserError() = default;
};

struct IParser {
    STANDIN_RELEASABLE(IParser)
    virtual bool parse(const void* onnx, size_t size) = 0;
    virtual int getNbErrors() const = 0;
    virtual const IParserError* getError(int index) const = 0;
};

inline IParser* createParser(nvinfer1::INetworkDefinition& network, nvinfer1::ILogger& logger) {
    return static_cast<IParser*>(createNvOnnxParser_INTERNAL(&network, &logger, STANDIN_VERSION_NUMBER));
}

}  // namespace nvonnxparser
