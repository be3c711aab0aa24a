// Takes the place of CUDA's header of this name, of which TensorRT's use only these two types.
#pragma once

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
