//! Models inside an app's frames, on devices with default limits that the tests make themselves.

mod app;
mod calls;
mod frames;
mod state;
mod stepping;
mod tensors;
mod textures;
