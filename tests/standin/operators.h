// The operators that each version's ONNX parser added. These are the names that the sources of
// onnx/onnx-tensorrt register an importer for, at 6.0, 7.1, 8.0, 8.2, 8.4, 8.5, 8.6, 10.0 and 10.1.
// The list for TensorRT 11 is taken to be that of 10.1.
#pragma once

namespace standin {

struct Addition {
    int version;
    const char* operators;
};

constexpr Addition kAdditions[] = {
    {600,
     "Abs Acos Acosh Add ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast Ceil Clip Concat "
     "Constant Conv ConvTranspose Cos Cosh DepthToSpace Div Dropout Elu Exp Flatten Floor Gather Gemm "
     "GlobalAveragePool GlobalMaxPool HardSigmoid Identity ImageScaler InstanceNormalization LRN LeakyRelu Log "
     "LogSoftmax MatMul Max MaxPool Mean Min Mul Neg PRelu Pad ParametricSoftplus Pow Reciprocal ReduceL1 ReduceL2 "
     "ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu "
     "Reshape Resize ScaledTanh Selu Shape Sigmoid Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt "
     "Squeeze Sub Sum Tan Tanh ThresholdedRelu TopK Transpose Unsqueeze Upsample "},
    {701,
     "And ConstantOfShape DequantizeLinear Equal Erf Expand GRU GlobalLpPool Greater If LSTM Less Loop Not Or "
     "QuantizeLinear RNN RandomUniform RandomUniformLike Range Scan Sin Sinh Tile Where "},
    {800,
     "Celu CumSum EyeLike GatherElements GreaterOrEqual LessOrEqual LpNormalization LpPool NonMaxSuppression "
     "ReverseSequence "},
    {802, "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign "},
    {804, "HardSwish Shrink Xor "},
    {805, "GridSample MeanVarianceNormalization Mod NonZero OneHot RandomNormal RandomNormalLike RoiAlign Trilu "},
    {806, "GroupNormalization IsInf LayerNormalization "},
    {1000, "CastLike Gelu Hardmax Mish "},
    {1001, "DeformConv "},
};

}  // namespace standin
