//! A translated kernel, and what the runtime must bind to run it.

use std::ops::Range;

use naga::back::wgsl;
use naga::valid::ModuleInfo;

use crate::ir::Access;
use crate::{Error, Result};

/// A kernel as wgpu takes it.
///
/// Bind group 0 holds, in this order:
/// 1. The storage buffers of each of [`bindings`](Self::bindings).
/// 2. If there are [`assertions`](Self::assertions), a read-write status word. When assertion `i` fails, the word is
///    raised to at least `code_base + i + 1`.
/// 3. A uniform buffer of words, padded to 16 bytes: the first workgroup's x, y and z, `code_base`, each dynamic size of
///    each binding, and then each scalar parameter. An `i64` or `f64` takes two words, the low one first. If a
///    binding is [paged](ShaderBinding::is_paged), the number of the page comes last.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shader {
    /// The kernel's name, cut down to ASCII letters, digits and underscores.
    pub name: String,
    /// The validated code. Its one entry point is [`ENTRY_POINT`](Self::ENTRY_POINT).
    pub module: naga::Module,
    /// What naga's validator found, which its back ends need.
    pub info: ModuleInfo,
    /// How it takes each of the kernel's memrefs.
    pub bindings: Vec<ShaderBinding>,
    /// The message of each assertion.
    pub assertions: Vec<String>,
    /// Whether a schedule built it, so that it is safe without wgpu's shader checks.
    pub trusted: bool,
    /// Whether it is trusted, and also gains from dropping bounds checks. Each would cost a read of workgroup memory its
    /// constant offset, which adds a fifth to the instructions of a tiled product.
    pub skips_bounds_checks: bool,
}

/// How a shader takes one memref.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShaderBinding {
    /// Whether it writes.
    pub access: Access,
    /// The number of storage buffers. All but the last hold exactly the target's `binding_bytes`.
    pub pieces: u32,
    /// Whether it takes only one of those at a time, because the device has too few bindings for them all. The shader
    /// then runs once for each such *page*, and drops its stores to the others.
    pub is_paged: bool,
}

impl ShaderBinding {
    /// The pieces that it takes in the run for `page`. A binding with fewer pages keeps its last.
    pub fn bound_pieces(&self, page: u32) -> Range<u32> {
        if self.is_paged { page.min(self.pieces - 1)..self.pieces.min(page + 1) } else { 0..self.pieces }
    }
}

impl Shader {
    /// The name of the entry point.
    pub const ENTRY_POINT: &str = "main";

    /// The code as WGSL text.
    pub fn wgsl(&self) -> Result<String> {
        // naga's writer leaves out the filter that cooperative matrices come with, and enables them only if a variable
        // holds one.
        let header = |text: &str| {
            let lines = ["enable wgpu_cooperative_matrix;\n", "diagnostic(off, derivative_uniformity);\n"].into_iter();
            lines
                .filter(|line| self.module.diagnostic_filter_leaf.is_some() && !text.contains(line))
                .collect::<String>()
        };
        let text = wgsl::write_string(&self.module, &self.info, wgsl::WriterFlags::empty());
        text.map(|text| header(&text) + &text).map_err(|cause| Error::Invalid {
            place: format!("kernel {}", self.name),
            reason: format!("it cannot be written as WGSL: {cause}"),
        })
    }
}
