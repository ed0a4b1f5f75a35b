//! What all the tests share: devices, programs, inputs and comparisons.

mod comparison;
mod devices;
mod kernel;
pub mod products;
mod program;
mod tensor_ops;
mod translations;

pub use comparison::{Comparison, Tolerance};
pub use devices::{Device, devices, roomy_devices};
pub use kernel::{Kernel, KernelBuilder};
pub use program::{Program, random_elements, run_module, shape, symbol, tensor};
pub use tensor_ops::TensorBuilder;
pub use translations::check_translations;
