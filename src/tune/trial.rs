//! One dispatch region as a program of its own, with the model's weights and seeded inputs.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::ir::expr::Symbol;
use crate::ir::{Builder, Elements, Module, Op, Port, ScalarType, Type, Value};
use crate::lower_to_wgsl::{Tunable, tunables};
use crate::{Bindings, Gpu, Model, Options, Phase, Result, Session, Target, Tensor, Winners};

pub(super) struct Trial {
    gpu: Gpu,
    target: Target,
    model: Model,
    /// The region's key here, where its symbols may be numbered otherwise.
    key: u64,
    inputs: Vec<Tensor>,
}

/// The region, compiled with some parameters.
pub(super) struct Entrant {
    session: Session,
    bindings: Bindings,
}

impl Trial {
    /// `None` if data decides one of the region's sizes.
    pub fn new(
        gpu: &Gpu,
        target: &Target,
        module: &Module,
        kernel: &Tunable,
        sizes: &FxHashMap<Symbol, usize>,
    ) -> Result<Option<Self>> {
        let (module, types) = isolate(module.clone(), kernel.region);
        let size = |symbol| sizes.get(&symbol).map(|&size| size as i64);
        let shape = |ty: &Type| ty.shape().iter().map(|extent| extent.evaluate(&[], &size)?.try_into().ok()).collect();
        let Some(shapes) = types.iter().map(shape).collect::<Option<Vec<Vec<usize>>>>() else { return Ok(None) };
        let invent =
            |((ty, shape), seed): ((&Type, _), _)| Elements::random(ty.element(), shape, seed)?.to_tensor(false);
        let inputs = types.iter().zip(shapes).zip(0..).map(invent).collect::<Result<_>>()?;
        let model = Model::from_module(module)?;
        let key = tunables(&model.compile(target, Phase::Dispatch, &Options::default())?, target)?
            .first()
            .map(|only| only.key);
        Ok(key.map(|key| Self { gpu: gpu.clone(), target: target.clone(), model, key, inputs }))
    }

    /// Compiles the region with the candidates that have these labels, and runs it once.
    pub fn enter(&self, labels: &[String]) -> Result<(Entrant, Vec<Elements>)> {
        let mut winners = Winners::default();
        winners.set(self.key, labels.to_vec());
        let mut session = self.model.session(&self.gpu.with_target(Target { winners, ..self.target.clone() })?)?;
        let bindings = Bindings::from(self.model.inputs().iter().map(|input| input.name.as_str()).zip(&self.inputs));
        let results = session.run(&bindings)?.iter().map(|(_, output)| Elements::from(output)).collect();
        Ok((Entrant { session, bindings }, results))
    }
}

impl Entrant {
    /// The time of one more run on the device, without its transfers.
    pub fn time(&mut self) -> Result<Duration> {
        Ok(self.session.profile(&self.bindings)?.iter().map(|dispatch| dispatch.time).sum())
    }
}

/// Leaves only a `@main` that runs `region`. Gives the types of its arguments: an empty tensor that binds each symbol,
/// and then the operands that are not constant.
fn isolate(mut module: Module, region: Op) -> (Module, Vec<Type>) {
    let (mut constants, mut variables) = (Vec::new(), Vec::new());
    for &operand in &module[region].operands {
        match constant_ops(&module, operand) {
            Some(ops) => constants.extend(ops),
            None if variables.contains(&operand) => {}
            None => variables.push(operand),
        }
    }
    let mut symbols: Vec<_> = constants.iter().chain([&region]).flat_map(|&op| module.symbols_in(op)).collect();
    symbols.sort();
    symbols.dedup();
    let binders = symbols.iter().map(|&symbol| Type::tensor([symbol.into(), 0.into()], ScalarType::I32));
    let types: Vec<Type> = binders.chain(module.types(&variables)).collect();

    let others: Vec<Op> = module.ops(module.top()).collect();
    let (mut b, arguments) = Builder::function(&mut module, "main", types.iter().cloned().map(Port::from).collect());
    let mut mapping: FxHashMap<_, _> = variables.into_iter().zip(arguments[symbols.len()..].iter().copied()).collect();
    constants.into_iter().chain([region]).for_each(|op| b.module.copy_op(op, b.position, &mut mapping));
    let results: Vec<Value> = b.module[region].results.iter().map(|result| mapping[result]).collect();
    b.ret(&results, |_, _| {});
    others.into_iter().for_each(|op| module.erase(op));
    (module, types)
}

/// The ops that compute `value` from constants and sizes alone, in order, if they do.
fn constant_ops(module: &Module, value: Value) -> Option<Vec<Op>> {
    let is_computed = |&value: &Value| module.producer(value).is_some();
    let is_constant = |&op: &Op| {
        let data = &module[op];
        data.kind.is_pure() && !data.kind.takes_workload() && data.operands.iter().all(is_computed)
    };
    Some(module.ops_behind(value)).filter(|ops| is_computed(&value) && ops.iter().all(is_constant))
}
