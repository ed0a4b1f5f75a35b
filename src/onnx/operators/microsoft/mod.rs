//! The `com.microsoft` operators that ONNX Runtime's optimizer and quantizer write into models.

pub mod attention;
pub mod fused;
pub mod qlinear;
pub mod quantized;
