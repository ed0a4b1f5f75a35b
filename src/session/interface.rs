//! Checks a run's inputs against what the model takes, and decides how much of them a program is compiled for.

use crate::onnx::{ImportError, Specialization};
use crate::sequencer::{Argument, Input};
use crate::{DType, Dim, Error, Model, Options, Result, Tensor, TensorInfo};

/// Which sizes a program is compiled for. A run takes the first of these whose program fits it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pinning {
    /// Only those that the model or the options fix.
    Fixed,
    /// Also the ranks, and the sizes that are 0 or 1: the general program has no empty axis, and broadcasts none.
    Degenerate,
    /// All.
    All,
}

impl Pinning {
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Fixed => Some(Self::Degenerate),
            Self::Degenerate => Some(Self::All),
            Self::All => None,
        }
    }
}

/// What is given for an input: a tensor on the host or on the device.
pub trait Given {
    fn ty(&self) -> (DType, &[usize]);
    fn value(&self) -> Option<&Tensor>;
}

impl Given for Tensor {
    fn ty(&self) -> (DType, &[usize]) {
        (self.dtype(), self.shape())
    }

    fn value(&self) -> Option<&Tensor> {
        Some(self)
    }
}

impl Given for Input {
    fn ty(&self) -> (DType, &[usize]) {
        match self {
            Self::Host(tensor) => tensor.ty(),
            Self::Device(tensor) => (tensor.dtype(), tensor.shape()),
        }
    }

    fn value(&self) -> Option<&Tensor> {
        if let Self::Host(tensor) = self { Some(tensor) } else { None }
    }
}

/// A model's inputs, as one session sees them.
pub struct Interface {
    model: Model,
    /// With the sizes that the options fix.
    pub inputs: Vec<TensorInfo>,
    /// Whether the host or the compiler reads each input.
    pub by_value: Vec<bool>,
}

impl Interface {
    pub fn new(model: &Model, options: &Options) -> Result<Self> {
        let mut inputs = model.inputs().to_vec();
        for (name, size) in &options.dims {
            let dims = inputs.iter_mut().filter_map(|input| input.shape.as_mut()).flatten();
            let named = dims.filter(|dim| matches!(dim, Dim::Named(other) if other == name));
            if named.map(|dim| *dim = Dim::Fixed(*size)).count() == 0 {
                return Err(Error::Input(format!(
                    "no size is called {name:?}; the model takes {}",
                    list(model.inputs())
                )));
            }
        }
        Ok(Self { model: model.clone(), inputs, by_value: model.inputs_on_host() })
    }

    /// Checks `given`, and puts it in the order of the model's inputs.
    pub fn arrange<'a, T: Given>(&self, given: impl IntoIterator<Item = (&'a str, &'a T)>) -> Result<Vec<&'a T>> {
        let fail = |fault: String| Error::Input(format!("{fault}; the model takes {}", list(&self.inputs)));
        let mut found = vec![None; self.inputs.len()];
        for (name, tensor) in given {
            let position = self.inputs.iter().position(|input| input.name == name);
            if found[position.ok_or_else(|| fail(format!("there is no input {name:?}")))?].replace(tensor).is_some() {
                return Err(fail(format!("input {name:?} is given twice")));
            }
        }
        let mut sizes = Vec::new();
        let check = |(input, tensor): (_, Option<&'a T>)| {
            let tensor = tensor.ok_or_else(|| Error::Input(format!("input {input} is missing")))?;
            check(input, tensor, &mut sizes).map(|()| tensor)
        };
        self.inputs.iter().zip(found).map(check).collect()
    }

    /// As much of the arranged inputs as a program or a plan may depend on.
    pub fn arguments<'a, T: Given + 'a>(&self, inputs: impl IntoIterator<Item = &'a T>) -> Result<Vec<Argument>> {
        let argument = |(position, input): (usize, &T)| match (self.by_value[position], input.value()) {
            (false, _) => Ok(Argument::Shape(input.ty().1.to_vec())),
            (true, Some(tensor)) => Ok(Argument::Value(tensor.clone())),
            (true, None) => Err(Error::Input(format!(
                "the host needs the value of input {}: give it as a `Tensor`",
                self.inputs[position]
            ))),
        };
        inputs.into_iter().enumerate().map(argument).collect()
    }

    /// The specialization for every run that the options allow.
    pub fn general(&self) -> Specialization {
        self.specialize(&[], Pinning::Fixed)
    }

    /// The specialization for `arguments`. Two that pin the same things are equal.
    pub fn specialize(&self, arguments: &[Argument], pinning: Pinning) -> Specialization {
        if !self.model.can_specialize() {
            return Specialization::default();
        }
        let shape = |(position, input): (usize, &TensorInfo)| {
            let fixed = |axis| if let &Dim::Fixed(size) = input.shape.as_ref()?.get(axis)? { Some(size) } else { None };
            match arguments.get(position).filter(|_| pinning != Pinning::Fixed) {
                None => Some((0..input.shape.as_ref()?.len()).map(fixed).collect()),
                Some(argument) => {
                    let pin = |(axis, &size)| fixed(axis).or((pinning == Pinning::All || size <= 1).then_some(size));
                    Some(argument.shape().iter().enumerate().map(pin).collect())
                }
            }
        };
        let value =
            |position| if let Argument::Value(tensor) = arguments.get(position)? { Some(tensor.clone()) } else { None };
        Specialization {
            shapes: self.inputs.iter().enumerate().map(shape).collect(),
            values: (0..self.inputs.len()).map(value).collect(),
        }
    }

    /// Notes which values the importer asks for. Any other refusal is an error.
    pub fn learn(&mut self, refusal: ImportError) -> Result<()> {
        match refusal {
            ImportError::Failed(error) => Err(error),
            ImportError::NeedsValues(inputs) if inputs.iter().any(|&position| !self.by_value[position]) => {
                inputs.into_iter().for_each(|position| self.by_value[position] = true);
                Ok(())
            }
            _ => Err(crate::ir::Location::Unknown
                .limit("its structure depends on more than the sizes and values of its inputs")),
        }
    }
}

/// `sizes` holds each named size that an earlier axis has given, with the name of that axis's input.
fn check<'i, T: Given>(input: &'i TensorInfo, given: &T, sizes: &mut Vec<(&'i str, usize, &'i str)>) -> Result<()> {
    let (dtype, shape) = given.ty();
    let mismatch = |detail: String| Error::Input(format!("input {input} was given {dtype}{shape:?}{detail}"));
    if dtype != input.dtype || input.shape.as_ref().is_some_and(|dims| dims.len() != shape.len()) {
        return Err(mismatch(String::new()));
    }
    for (dim, &size) in input.shape.iter().flatten().zip(shape) {
        match dim {
            Dim::Fixed(fixed) if *fixed != size => return Err(mismatch(String::new())),
            Dim::Named(name) => match sizes.iter().find(|(known, ..)| known == name) {
                Some((_, known, first)) if *known != size => {
                    return Err(mismatch(format!(", but {dim} is {known} in {first:?}")));
                }
                Some(_) => {}
                None => sizes.push((name, size, &input.name)),
            },
            _ => {}
        }
    }
    Ok(())
}

pub fn list(infos: &[TensorInfo]) -> String {
    match infos {
        [] => "nothing".into(),
        _ => infos.iter().map(TensorInfo::to_string).collect::<Vec<_>>().join(", "),
    }
}
