//! Builds `@main` from a graph.

use rustc_hash::FxHashMap;

use super::emit::{Array, Emitter, Handle, Identities, Item};
use super::graph::{Action, Body, Graph, Literal, Step};
use super::{Result, node};
use crate::ir::expr::Symbol;
use crate::ir::{Expr, Location, Module, Port, Type};
use crate::{DType, Dim, Error, Tensor};

/// What a program may take for granted about its inputs, by their position.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Specialization {
    /// An input's rank, and the sizes of those axes that are pinned.
    pub shapes: Vec<Option<Vec<Option<usize>>>>,
    /// An input's value, which pins its shape too.
    pub values: Vec<Option<Tensor>>,
}

/// Why a graph could not be imported as it was specialized.
#[derive(Debug)]
pub enum ImportError {
    /// The program's structure depends on a rank or a size that is not pinned.
    NeedsShapes,
    /// It depends on the values of the inputs at these positions. Once they are pinned, more may be asked for.
    NeedsValues(Vec<usize>),
    /// The model is invalid, or beyond what is supported.
    Failed(Error),
}

impl From<Error> for ImportError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Translates `graph` to a module whose `@main` takes the graph's inputs, pinned ones too.
///
/// A size that is not pinned is a symbol that is at least 1. What is assumed of those is checked by `gl.require` ops,
/// and a run that fails one needs a program with its sizes pinned.
pub fn import(graph: &Graph, specialization: &Specialization) -> Result<Module> {
    let arguments = arguments(graph, specialization)?;
    let (module, identities) = build(graph, specialization, arguments.clone(), Identities::default());
    if identities.is_empty() {
        return module;
    }
    // Some sizes turned out to be others in disguise. Knowing that from the start leaves one name for each.
    match build(graph, specialization, arguments, identities).0 {
        Err(ImportError::Failed(Error::Invalid { .. })) => Err(ImportError::NeedsShapes),
        module => module,
    }
}

/// The element types that `graph` computes, or none if that takes more than the model says of its inputs.
pub(super) fn output_types(graph: &Graph) -> crate::Result<Vec<DType>> {
    let module = match import(graph, &Specialization::default()) {
        Ok(module) => module,
        Err(ImportError::Failed(error)) => return Err(error),
        Err(_) => return Ok(Vec::new()),
    };
    let Some((_, main)) = module.main() else { return Ok(Vec::new()) };
    Ok(main.results.iter().map(|port| port.ty.element().dtype(port.unsigned)).collect())
}

fn arguments(graph: &Graph, specialization: &Specialization) -> Result<Vec<Port>> {
    let mut symbols: Vec<&Dim> = Vec::new();
    let mut ports = Vec::new();
    for (position, input) in graph.inputs.iter().enumerate() {
        let declared = input.shape.as_deref();
        let pinned = match (specialization.values.get(position), specialization.shapes.get(position)) {
            (Some(Some(value)), _) => value.shape().iter().copied().map(Some).collect(),
            (_, Some(Some(shape))) => shape.clone(),
            _ => vec![None; declared.ok_or(ImportError::NeedsShapes)?.len()],
        };
        let size = |(axis, pin): (usize, Option<usize>)| -> Expr {
            let dim = declared.and_then(|dims| dims.get(axis)).unwrap_or(&Dim::Any);
            if let (Some(size), _) | (_, &Dim::Fixed(size)) = (pin, dim) {
                return (size as i64).into();
            }
            let id = symbols.iter().position(|&known| known == dim && *dim != Dim::Any).unwrap_or_else(|| {
                symbols.push(dim);
                symbols.len() - 1
            });
            Symbol { id: id as u32, can_be_zero: false }.into()
        };
        let ty = Type::tensor(pinned.into_iter().enumerate().map(size).collect::<Vec<_>>(), input.dtype.into());
        ports.push(Port { ty, name: Some(input.name.as_str().into()), unsigned: input.dtype.is_unsigned() });
    }
    Ok(ports)
}

fn build(
    graph: &Graph,
    specialization: &Specialization,
    arguments: Vec<Port>,
    identities: Identities,
) -> (Result<Module>, Identities) {
    let (emitter, arguments) = Emitter::new(arguments, identities);
    let input = |(position, argument): (usize, Handle)| match specialization.values.get(position) {
        Some(Some(value)) => Some(emitter.literal(&Literal { dtype: value.dtype(), elements: value.into() })),
        _ => Some(emitter.array(argument).with_known_sizes()),
    };
    let inputs: Vec<_> = arguments.into_iter().enumerate().map(|argument| input(argument).map(Item::from)).collect();
    let outputs = emitter.check().and_then(|()| run(&emitter, &graph.body, &inputs, None)).and_then(|outputs| {
        let outputs = emitter.tensors(&outputs)?;
        match outputs.iter().zip(&graph.outputs).find(|(output, info)| output.dtype() != info.dtype) {
            Some((output, info)) => Err(ImportError::Failed(Error::Invalid {
                place: format!("output {:?}", info.name),
                reason: format!("it is declared as {}, but the graph computes {}", info.dtype, output.dtype()),
            })),
            None => Ok(outputs.into_iter().map(Array::handle).collect::<Vec<_>>()),
        }
    });
    let identities = emitter.identities();
    (outputs.map(|outputs| emitter.finish(&outputs, &graph.body.outputs)), identities)
}

/// The values that a graph has named so far.
pub(super) struct Scope<'s> {
    /// `None` for an input of a function that the call leaves out.
    values: FxHashMap<&'s str, Option<Item<'s>>>,
    outer: Option<&'s Scope<'s>>,
}

impl<'s> Scope<'s> {
    pub fn get(&self, name: &str) -> Option<Item<'s>> {
        self.values.get(name).cloned().unwrap_or_else(|| self.outer?.get(name))
    }
}

/// Imports `body` in place, and returns its outputs.
pub(super) fn run<'e>(
    emitter: &'e Emitter,
    body: &Body,
    inputs: &[Option<Item>],
    outer: Option<&Scope>,
) -> Result<Vec<Item<'e>>> {
    let caller = emitter.location();
    let mut scope = Scope { values: FxHashMap::default(), outer };
    for (position, name) in body.inputs.iter().enumerate() {
        scope.values.insert(name, inputs.get(position).cloned().flatten());
    }
    for (name, literal) in &body.initializers {
        scope.values.insert(name, Some(emitter.literal(literal).into()));
    }
    for step in &body.steps {
        emitter.set_location(Location::Node(step.name.clone()));
        let outputs = run_step(emitter, step, &scope);
        // An error in the arithmetic came first, and may be what made the operator fail.
        let outputs = emitter.check().and(outputs)?;
        let named = step.outputs.iter().zip(outputs).filter(|(name, _)| !name.is_empty());
        scope.values.extend(named.map(|(name, output)| (name.as_str(), Some(output))));
    }
    emitter.set_location(caller);
    let output = |name| scope.get(name).ok_or_else(|| emitter.invalid(format!("nothing computes the output {name:?}")));
    body.outputs.iter().map(|name| Ok(output(name)?.held_by(emitter))).collect()
}

fn run_step<'e>(emitter: &'e Emitter, step: &Step, scope: &Scope) -> Result<Vec<Item<'e>>> {
    let inputs: Vec<_> = step.inputs.iter().map(|name| scope.get(name)).collect();
    match &step.action {
        Action::Apply(operator) => node::apply(operator, emitter, step, &inputs, scope),
        Action::Call(body) => run(emitter, body, &inputs, None),
    }
}
