// Wrong answers that come with no error, as from an engine whose FP16 overflows.
//
// With STANDIN_FAULT, every output is zero:
//   finds-nothing            in any precision
//   finds-nothing-at:NAME    in any precision, if the graph has that tensor
//   fp16-finds-nothing       in an engine that was not built in FP32
//   no-mixed-kernel          the same, and an engine with only some layers in FP32 cannot be built
//   int8-finds-nothing       in an INT8 engine
//   fp16-overflows-at:NAME   in an FP16 engine, unless every layer that reads or makes that tensor is in FP32
//
// STANDIN_DAMAGE changes a part of an FP16 engine's outputs. It has steps between semicolons, each of the form
// "OUTPUT AXIS FIRST END ACTION", for the places from FIRST up to END on that axis. The actions are "set A", "add A",
// "exchange A B" for two values, and "swap" for the first and the last of those places.
#pragma once

#include "network.h"

namespace standin {

void damage(const Plan& plan, const Graph& graph, const std::vector<Port>& ports, const std::vector<char*>& memory);

}  // namespace standin
