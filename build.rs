//! Generates the Rust types of ONNX's file format from its schema.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/onnx/decode/onnx.proto");
    let schema = protox::compile(["onnx.proto"], ["src/onnx/decode"])?;
    // `Bytes` fields borrow from the mapped file, so decoding copies no weights.
    prost_build::Config::new().bytes(["."]).disable_comments(["."]).compile_fds(schema)?;
    Ok(())
}
