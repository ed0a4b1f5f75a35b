//! Turns a kernel's loop nest into a `naga::Module`.
//!
//! What WGSL lacks is made up for here, once for every kernel: narrow and 64-bit types ([`registers`]), tensors larger
//! than a binding ([`memory`]), and maths that is right on every driver ([`prelude`]). A vector is held as its lanes.

mod casts;
mod cells;
mod control;
mod emitter;
mod interface;
mod matrices;
mod memory;
mod ops;
mod prelude;
mod registers;
mod scalar;
mod shader;

use std::rc::Rc;

use naga::compact::{KeepUnused, compact};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::cells::{Usage, lane_count};
use self::emitter::{Emitter, Expr};
use self::interface::Interface;
use self::memory::Array;
use self::prelude::Precision;
pub use self::shader::{Shader, ShaderBinding};
use crate::ir::{Container, EntryPoint, Location, Module, Op, OpKind, ScalarType, Type, Value};
use crate::{Error, Result, Target};

/// A vector's lanes, or a scalar as one.
type Lanes = SmallVec<Expr, 4>;

const MOST_LANES: u32 = 1024;
const LONGEST_NAME: usize = 220;

/// Translates `entry`, a verified `gl.entry`, for `target`.
pub fn to_naga(module: &Module, entry: Op, target: &Target) -> Result<Shader> {
    let (op, location) = (entry, &module[entry].location);
    let OpKind::Entry(entry) = &module[op].kind else {
        return Err(location.invalid(format!("{} is not a kernel", module[op].kind.name())));
    };
    let (ops, body) = (module.walk(op), module.body(op));
    let mut translator = Translator {
        module,
        entry,
        target,
        location,
        usages: Usage::survey(module, &ops),
        code: Emitter::default(),
        interface: Interface::default(),
        values: FxHashMap::default(),
        encodings: FxHashMap::default(),
        arrays: FxHashMap::default(),
        assertions: Vec::new(),
        cut_short: None,
        nesting: 0,
    };
    translator.check_workgroup_size(entry.workgroup_size)?;

    // Schedules keep to the loop budget. Whether another kernel did shows only when its loops end.
    let arguments = &module[body].arguments;
    let asserts = ops.iter().filter(|&&op| matches!(module[op].kind, OpKind::Assert(_))).count() as u32;
    let loops = ops.iter().any(|&op| matches!(module[op].kind, OpKind::For | OpKind::While));
    let budget = target.loop_budget.filter(|_| loops && !entry.trusted);
    translator.cut_short = budget.map(|_| asserts);

    translator.declare_arguments(arguments, asserts > 0 || budget.is_some())?;
    translator.block(body)?;
    translator.assertions.extend(budget.map(|budget| {
        format!(
            "the driver stopped a loop early, since it allows an invocation about {budget} iterations in all; spread \
             the work over more invocations, or update the driver"
        )
    }));
    translator.finish()
}

/// The state of one kernel's translation.
struct Translator<'a> {
    module: &'a Module,
    entry: &'a EntryPoint,
    target: &'a Target,
    /// Where the op that is being translated came from.
    location: &'a Location,
    usages: FxHashMap<Value, Usage>,
    code: Emitter,
    interface: Interface,
    values: FxHashMap<Value, Lanes>,
    /// The bits that floats were decoded from, so that one that is only moved keeps them, at no cost.
    encodings: FxHashMap<(ScalarType, Expr), Expr>,
    arrays: FxHashMap<Value, Rc<Array>>,
    assertions: Vec<String>,
    /// The assertion that fails when the driver stops a loop early, if the kernel checks for that.
    cut_short: Option<u32>,
    nesting: u32,
}

impl Translator<'_> {
    fn limit(&self, reason: impl Into<String>) -> Error {
        self.location.limit(reason)
    }

    /// The error for what only a fault in Gridloom, or a kernel that was not verified, can cause.
    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        self.location.invalid(format!("kernel {:?} cannot be translated: {cause}", self.entry.name))
    }

    /// Refuses a type that registers cannot hold.
    fn check_type(&self, ty: &Type) -> Result<()> {
        if ty.matrix_role().is_some() {
            return self.check_matrix(ty);
        }
        let is_vector = ty.container() == Some(&Container::Vector) && (1..=MOST_LANES).contains(&lane_count(ty));
        if !matches!(ty, Type::Scalar(_)) && !is_vector {
            let reason = format!("a kernel computes scalars, and vectors of up to {MOST_LANES} elements, but not {ty}");
            return Err(self.limit(reason));
        }
        // The bits of an f64 can be reached only through a 64-bit integer.
        if ty.element() == ScalarType::F64 && !(self.target.has_f64 && self.target.has_i64) {
            return Err(self.limit(
                "it computes in f64, which this device cannot do; convert the model to f32, or use a Vulkan device \
                 with the features SHADER_F64 and SHADER_INT64",
            ));
        }
        Ok(())
    }

    fn lanes(&self, value: Value) -> Result<&Lanes> {
        let lanes = self.values.get(&value).filter(|lanes| !lanes.is_empty());
        lanes.ok_or_else(|| self.fault(format!("it computes on a {} that it did not define", self.module.ty(value))))
    }

    fn single(&self, value: Value) -> Result<Expr> {
        Ok(self.lanes(value)?[0])
    }

    fn call(&mut self, precision: Precision, name: &str, arguments: &[Expr]) -> Result<Expr> {
        self.code.call(precision, name, arguments).map_err(|cause| self.fault(cause))
    }

    fn finish(mut self) -> Result<Shader> {
        let mut module = std::mem::take(&mut self.code.shader);
        module.entry_points.push(naga::EntryPoint {
            name: Shader::ENTRY_POINT.to_owned(),
            stage: naga::ShaderStage::Compute,
            early_depth_test: None,
            workgroup_size: self.entry.workgroup_size,
            workgroup_size_overrides: None,
            function: std::mem::take(&mut self.code.function),
            mesh_info: None,
            task_payload: None,
            incoming_ray_payload: None,
        });
        // This drops the expressions that folding left unused, and keeps every binding.
        compact(&mut module, KeepUnused::Yes);
        let info = Validator::new(ValidationFlags::all(), capabilities(self.target)).validate(&module);
        let info = info.map_err(|error| self.fault(format!("{:?}", error.as_inner())))?;
        let harmless = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
        Ok(Shader {
            name: self.entry.name.chars().take(LONGEST_NAME).map(harmless).collect(),
            module,
            info,
            bindings: self.interface.bindings,
            assertions: self.assertions,
            trusted: self.entry.trusted,
            skips_bounds_checks: self.entry.trusted && self.interface.workgroup_bytes > 0,
        })
    }
}

fn capabilities(target: &Target) -> Capabilities {
    let mut capabilities = Capabilities::empty();
    capabilities.set(Capabilities::FLOAT64, target.has_f64);
    capabilities.set(Capabilities::SHADER_INT64, target.has_i64);
    capabilities.set(Capabilities::SHADER_FLOAT16_IN_FLOAT32, target.has_f16_packing);
    capabilities.set(Capabilities::COOPERATIVE_MATRIX, !target.matrices.is_empty());
    capabilities.set(Capabilities::SHADER_FLOAT16, target.matrices.iter().any(|shape| shape.is_half));
    capabilities.set(Capabilities::SUBGROUP, target.subgroup_sizes.is_some());
    capabilities
}
