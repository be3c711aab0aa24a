#pragma once

extern "C" bool initLibNvInferPlugins(void* logger, const char* space);
