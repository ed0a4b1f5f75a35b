//! Models inside an app's frames, on devices with default limits that the tests make themselves.

mod app;
mod calls;
mod frames;
#[path = "../../onnx/models.rs"]
#[expect(dead_code, reason = "the importer's tests use the rest")]
mod onnx;
mod state;
mod stepping;
mod tensors;
mod textures;
