//! What a model file holds, which can be told even of a model that cannot run.

use std::collections::BTreeMap;
use std::path::Path;

use crate::ir::{Constant, Module, Op, OpKind, Storage, Type};
use crate::onnx::{self, ImportError, Specialization};
use crate::{Dim, Error, Model, Phase, Result, Target, TensorInfo, phases};

/// What a model file holds. Making one needs no device.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The tool that wrote it, and that tool's version.
    pub producer: Option<String>,
    /// The version of each domain of operators that it asks for.
    pub opsets: BTreeMap<String, i64>,
    /// What a run must provide.
    pub inputs: Vec<TensorInfo>,
    /// What a run gives.
    pub outputs: Vec<TensorInfo>,
    /// How many nodes there are of each operator, those of subgraphs and functions included.
    pub operators: BTreeMap<String, usize>,
    /// Its constant tensors.
    pub weights: Vec<TensorInfo>,
    /// Why it cannot run, if it cannot. What only some devices lack is not among these.
    pub problems: Vec<Error>,
}

impl Summary {
    /// Looks into an ONNX or an `.mlir` file. It fails only if the file is no model at all.
    pub fn of(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (mut summary, model) = if Model::is_text(path) {
            let module = Module::load(path)?;
            (Self::of_module(&module), Model::from_module(module))
        } else {
            (onnx::survey(path)?, Model::load(path))
        };
        if let Ok(model) = &model {
            (summary.inputs, summary.outputs) = (model.inputs().to_vec(), model.outputs().to_vec());
            summary.problems.clear();
        }
        let problem = model.and_then(|model| check(&model)).err();
        let is_new = |problem: &Error| summary.problems.iter().all(|known| known.to_string() != problem.to_string());
        let problem = problem.filter(is_new);
        summary.problems.extend(problem);
        Ok(summary)
    }

    fn of_module(module: &Module) -> Self {
        let mut summary = Self::default();
        for op in module.all_ops() {
            *summary.operators.entry(module[op].kind.name().to_owned()).or_default() += 1;
            let OpKind::Constant(Constant::Elements(elements)) = &module[op].kind else { continue };
            let name = match elements.storage() {
                Storage::Splat(_) => continue,
                Storage::Resource(resource) => resource.name.to_string(),
                _ => module[op].location.names().concat(),
            };
            let shape = Some(elements.shape().iter().copied().map(Dim::Fixed).collect());
            summary.weights.push(TensorInfo { name, dtype: elements.element().dtype(false), shape });
        }
        summary
    }
}

/// Fails if `model` would be refused whatever its inputs and its device are.
fn check(model: &Model) -> Result<()> {
    let target = Target::baseline();
    let mut module = match model.lower(&Specialization::default(), &target, Phase::Import) {
        Ok(module) => module,
        Err(ImportError::Failed(error)) => return Err(error),
        Err(_) => return Ok(()),
    };
    // Only fusion tells whether such a tensor is ever stored.
    if too_large(&module, |_| true).is_none() || phases::lower(&mut module, &target, Phase::Dispatch).is_err() {
        return Ok(());
    }
    match too_large(&module, |kind| matches!(kind, OpKind::DispatchRegion | OpKind::Alloc | OpKind::Return)) {
        Some((op, ty)) => Err(module[op].location.limit(format!("{ty} has over 2^31 elements; use smaller sizes"))),
        None => Ok(()),
    }
}

/// The first op of a `wanted` kind that reads or makes more elements than can be stored, and that array's type.
fn too_large(module: &Module, wanted: impl Fn(&OpKind) -> bool) -> Option<(Op, &Type)> {
    let arrays =
        |op: Op| module[op].operands.iter().chain(&module[op].results).map(move |&value| (op, module.ty(value)));
    module
        .all_ops()
        .into_iter()
        .filter(|&op| wanted(&module[op].kind))
        .flat_map(arrays)
        .find(|(_, ty)| ty.is_too_large())
}
